#include "runner/exec/protocol.h"

#include "base/fd.h"

#include <signal.h>

enum { EXEC_REVISION = 1, ALL_STANDARD_FDS = 7 };

static bool holds_signal(uint32_t kind) {
    return kind == EXEC_MESSAGE_SIGNAL || kind == EXEC_MESSAGE_SIGNAL_GROUP || kind == EXEC_MESSAGE_STOPPED ||
           kind == EXEC_MESSAGE_KILLED;
}

static void code_message(struct codec *codec, struct exec_message *message) {
    code_revision(codec, EXEC_REVISION);
    code_number(codec, &message->kind);
    code_number(codec, &message->value);
    code_text(codec, &message->text);
    codec->damaged |= message->kind >= EXEC_MESSAGE_KIND_COUNT ||
                      (message->kind == EXEC_MESSAGE_DESCRIPTOR && message->value > STDERR_FILENO) ||
                      (holds_signal(message->kind) && (!message->value || message->value >= NSIG));
}

static void code_command(struct codec *codec, struct exec_command *command) {
    CODE_EACH(codec, &command->argv, code_text);
    code_text(codec, &command->term);
    code_number(codec, &command->terminal_fds);
    code_number(codec, &command->foreground);
    code_plain(codec, &command->modes, sizeof command->modes);
    code_plain(codec, &command->size, sizeof command->size);
    codec->damaged |= !command->argv.count || command->terminal_fds > ALL_STANDARD_FDS;
}

bool exec_decode_message(struct bytes input, struct exec_message *out, struct error *err) {
    struct codec codec = {.input = input};
    *out = (struct exec_message){0};
    code_message(&codec, out);
    return codec_finish(&codec, err);
}

struct bytes exec_encode_command(struct exec_command *command) {
    struct buffer out = {0};
    code_command(&(struct codec){.output = &out}, command);
    return (struct bytes){out.data, out.length};
}

bool exec_decode_command(struct bytes input, struct exec_command *out, struct error *err) {
    struct codec codec = {.input = input};
    *out = (struct exec_command){0};
    if (input.length > MAX_EXEC_COMMAND_BYTES)
        return error_set(err, 0, "the arguments are larger than 2 MiB; pass them in a file");
    code_command(&codec, out);
    return codec_finish(&codec, err) &&
           (strlen(out->term) <= MAX_TERM_BYTES ||
            error_set(err, 0, "TERM is longer than %d bytes; set it to a terminal's name", MAX_TERM_BYTES));
}

bool exec_send(int connection, struct exec_message message, int fd) {
    struct buffer out = {0};
    code_message(&(struct codec){.output = &out}, &message);
    return fd_send(connection, out.data, out.length, fd);
}

bool exec_receive(int connection, struct exec_message *out, int *fd) {
    char *input = arena_alloc(MAX_EXEC_MESSAGE_BYTES, 1);
    struct error err;
    ssize_t length = fd_receive(connection, input, MAX_EXEC_MESSAGE_BYTES, fd);
    return length > 0 && exec_decode_message((struct bytes){input, (size_t)length}, out, &err);
}
