/* What aasm exec and a run say to each other, on a control connection whose CONTROL_EXEC has been granted.
 * Each datagram has at most one descriptor. */
#pragma once

#include "backends/backend.h"
#include "base/format/codec.h"

enum { MAX_EXEC_MESSAGE_BYTES = 2048, MAX_EXEC_COMMAND_BYTES = 2 << 20, MAX_TERM_BYTES = 256 };

enum exec_message_kind {
    /* From the client, in this order. */
    EXEC_MESSAGE_DESCRIPTOR, /* for each of 0 to 2 that is not its terminal; `value` is that number */
    EXEC_MESSAGE_COMMAND,    /* with a sealed memfd that holds a struct exec_command */
    /* From the client, once the program has started. */
    EXEC_MESSAGE_SIGNAL,       /* `value` is a signal */
    EXEC_MESSAGE_SIGNAL_GROUP, /* the same */
    EXEC_MESSAGE_FOREGROUND,   /* `value` is whether the program gets its terminal */
    /* From the run. */
    EXEC_MESSAGE_STARTED, /* with the master side of the program's terminal, if it has one */
    EXEC_MESSAGE_FAILED,  /* `value` is an enum start_result, and `text` says why */
    EXEC_MESSAGE_STOPPED, /* `value` is a signal */
    EXEC_MESSAGE_EXITED,  /* `value` is the program's code */
    EXEC_MESSAGE_KILLED,  /* `value` is a signal */
    EXEC_MESSAGE_KIND_COUNT,
};

struct exec_message {
    uint32_t kind, value;
    const char *text;
};

struct exec_command {
    strings argv;
    const char *term; /* the caller's TERM, or "" */
    uint32_t terminal_fds, foreground;
    struct termios modes;
    struct winsize size;
};

/* What is decoded points into the input. */
MUST_USE bool exec_decode_message(struct bytes input, struct exec_message *out, struct error *err);
struct bytes exec_encode_command(struct exec_command *command);
MUST_USE bool exec_decode_command(struct bytes input, struct exec_command *out, struct error *err);

/* `fd` may be -1. */
MUST_USE bool exec_send(int connection, struct exec_message message, int fd);
/* False at the connection's end, and for what is no message. */
MUST_USE bool exec_receive(int connection, struct exec_message *out, int *fd);
