/* What aasm and aasm-sign say to each other. The request is a sealed memfd on stdin. The answer is a request
 * too, with `key_id` and `signature` filled in. With exit status 1, stdout has the reason instead. */
#pragma once

#include "base/format/codec.h"

enum sign_operation { OPERATION_SIGN, OPERATION_VERIFY };

struct sign_request {
    uint32_t operation;
    struct bytes key; /* PEM: a private one to sign, and a public one to verify */
    struct bytes message;
    struct bytes signature; /* empty in the answer if it does not verify */
    const char *key_id;
};

static inline void code_sign_request(struct codec *codec, struct sign_request *request) {
    code_number(codec, &request->operation);
    code_bytes(codec, &request->key);
    code_bytes(codec, &request->message);
    code_bytes(codec, &request->signature);
    code_text(codec, &request->key_id);
}
