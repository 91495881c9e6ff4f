#include "oci/monitor_protocol.h"

#include "base/fd.h"

enum { BRIEFING_MAGIC = 0x616f0001 };

bool briefing_pass(int socket, int fd) { return fd >= 0 && fd_send(socket, "", 1, fd); }

int briefing_take(int socket) {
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

static void code_briefing(struct codec *codec, void *value) {
    struct briefing *briefing = value;
    code_text(codec, &briefing->container);
    code_bytes(codec, &briefing->tiers);
    code_number(codec, &briefing->way_out);
    code_text(codec, &briefing->problem);
    code_number(codec, &briefing->has_channel);
    code_number(codec, &briefing->has_hatch);
    CODE_EACH(codec, &briefing->secrets.found, code_secret);
    code_text(codec, &briefing->secrets.authority);
    code_plain(codec, briefing->held, sizeof briefing->held);
    CODE_EACH(codec, &briefing->limitations, code_note);
    CODE_EACH(codec, &briefing->hidden, code_text);
    CODE_EACH(codec, &briefing->protected, code_text);
}

static void code_record(struct codec *codec, void *value) {
    struct run_record *record = value;
    code_text(codec, &record->run_id);
    code_text(codec, &record->log);
    code_text(codec, &record->receipt);
    code_plain(codec, &record->written, sizeof record->written);
    code_number(codec, &record->last);
}

typedef void coder(struct codec *codec, void *value);

static bool send_sealed(int socket, coder *code, void *value) {
    struct buffer output = {0};
    struct codec codec = {.output = &output};
    code_revision(&codec, BRIEFING_MAGIC);
    code(&codec, value);
    SCOPED_FD sealed = bytes_seal((struct bytes){output.data, output.length});
    return briefing_pass(socket, sealed);
}

static bool receive_sealed(int socket, coder *code, void *out, struct error *err) {
    struct codec codec = {0};
    SCOPED_FD sealed = briefing_take(socket);
    if (sealed < 0) return error_set(err, 0, "nothing came");
    if (!bytes_unseal(sealed, &codec.input, err)) return false;
    code_revision(&codec, BRIEFING_MAGIC);
    code(&codec, out);
    return codec_finish(&codec, err);
}

bool briefing_send(int socket, struct briefing *briefing) {
    return send_sealed(socket, code_briefing, briefing);
}

bool briefing_receive(int socket, struct briefing *out, struct error *err) {
    return receive_sealed(socket, code_briefing, out, err);
}

bool record_send(int socket, struct run_record *record) { return send_sealed(socket, code_record, record); }

bool record_receive(int socket, struct run_record *out, struct error *err) {
    return receive_sealed(socket, code_record, out, err);
}
