#include "runner/control/protocol.h"

enum { CONTROL_REVISION = 1 };

static void code_request(struct codec *codec, struct control_request *request) {
    code_revision(codec, CONTROL_REVISION);
    code_text(codec, &request->nonce);
    code_number(codec, &request->kind);
    code_text(codec, &request->subject);
    code_number(codec, &request->seconds);
    codec->damaged |= request->kind >= CONTROL_KIND_COUNT;
}

static void code_reply(struct codec *codec, struct control_reply *reply) {
    code_number(codec, &reply->has_failed);
    code_text(codec, &reply->text);
}

struct bytes control_encode_request(struct control_request *request) {
    struct buffer out = {0};
    code_request(&(struct codec){.output = &out}, request);
    return (struct bytes){out.data, out.length};
}

bool control_decode_request(struct bytes input, struct control_request *out, struct error *err) {
    struct codec codec = {.input = input};
    *out = (struct control_request){0};
    code_request(&codec, out);
    return codec_finish(&codec, err) ||
           error_set(err, 0, "the run cannot read this request; use the release of aasm that started it");
}

struct bytes control_encode_reply(struct control_reply *reply) {
    struct buffer out = {0};
    code_reply(&(struct codec){.output = &out}, reply);
    return (struct bytes){out.data, out.length};
}

bool control_decode_reply(struct bytes input, struct control_reply *out, struct error *err) {
    struct codec codec = {.input = input};
    *out = (struct control_reply){0};
    code_reply(&codec, out);
    return codec_finish(&codec, err);
}
