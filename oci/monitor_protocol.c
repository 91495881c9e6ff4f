#include "oci/monitor_protocol.h"

#include "base/fd.h"

enum { MONITOR_PROTOCOL_MAGIC = 0x616f0003 };

bool monitor_send_fd(int socket, int fd) { return fd >= 0 && fd_send(socket, "", 1, fd); }

int monitor_receive_fd(int socket) {
    char byte = 0;
    int fd = -1;
    return fd_receive(socket, &byte, 1, &fd) == 1 ? fd : -1;
}

static void code_secret(struct codec *codec, struct secret *secret) {
    code_text(codec, &secret->name);
    code_text(codec, &secret->placeholder);
    if (!codec->output) secret->value = "";
}

static void code_note(struct codec *codec, struct note *note) {
    code_plain(codec, &note->domain, sizeof note->domain);
    code_text(codec, &note->text);
}

static void code_guest_setup(struct codec *codec, void *value) {
    struct guest_setup *setup = value;
    code_text(codec, &setup->container);
    code_bytes(codec, &setup->tiers);
    code_number(codec, &setup->egress_mode);
    code_text(codec, &setup->problem);
    code_number(codec, &setup->has_channel);
    code_number(codec, &setup->has_fd_channel);
    code_number(codec, &setup->has_listening);
    code_number(codec, &setup->has_publisher);
    code_number(codec, &setup->has_network);
    code_number(codec, &setup->signs);
    code_number(codec, &setup->notifies_execve);
    CODE_EACH(codec, &setup->secrets.found, code_secret);
    code_text(codec, &setup->secrets.authority);
    code_plain(codec, setup->held, sizeof setup->held);
    code_plain(codec, &setup->host_ipc, sizeof setup->host_ipc);
    CODE_EACH(codec, &setup->limitations, code_note);
    CODE_EACH(codec, &setup->masked, code_text);
    CODE_EACH(codec, &setup->protected, code_text);
}

static void code_update(struct codec *codec, void *value) {
    struct store_update *update = value;
    code_number(codec, &update->kind);
    code_plain(codec, &update->run, sizeof update->run);
    code_number(codec, &update->offset);
    code_bytes(codec, &update->log);
    code_text(codec, &update->receipt);
    code_text(codec, &update->predicate);
}

typedef void coder(struct codec *codec, void *value);

static bool send_sealed(int socket, coder *code, void *value) {
    struct buffer output = {0};
    struct codec codec = {.output = &output};
    code_revision(&codec, MONITOR_PROTOCOL_MAGIC);
    code(&codec, value);
    SCOPED_FD sealed = bytes_seal((struct bytes){output.data, output.length});
    return monitor_send_fd(socket, sealed);
}

static bool receive_sealed(int socket, coder *code, void *out, struct error *err) {
    struct codec codec = {0};
    SCOPED_FD sealed = monitor_receive_fd(socket);
    if (sealed < 0) return error_set(err, 0, "nothing came");
    if (!bytes_unseal(sealed, &codec.input, err)) return false;
    code_revision(&codec, MONITOR_PROTOCOL_MAGIC);
    code(&codec, out);
    return codec_finish(&codec, err);
}

bool guest_setup_send(int socket, struct guest_setup *setup) {
    return send_sealed(socket, code_guest_setup, setup);
}

bool guest_setup_receive(int socket, struct guest_setup *out, struct error *err) {
    return receive_sealed(socket, code_guest_setup, out, err);
}

bool store_update_send(int socket, struct store_update update) {
    return send_sealed(socket, code_update, &update);
}

bool store_update_receive(int socket, struct store_update *out, struct error *err) {
    return receive_sealed(socket, code_update, out, err);
}
