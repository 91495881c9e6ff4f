/* Takes the tokens out of a successful reply. Pure, and allocates from the current arena. */
#pragma once

#include "base/format/codec.h"
#include "policy/net/login_tokens.h"

enum login_step {
    STEP_PASS, /* the reply has no token, or the login is not brokered */
    STEP_SIGN_IN,
    STEP_REFRESH,
    STEP_EXCHANGE_FOR_KEY,
    STEP_CREATE_KEY,
};

enum reply_shape { SHAPE_NO_TOKEN, SHAPE_KNOWN, SHAPE_UNKNOWN };

struct login_reply {
    enum reply_shape shape;
    struct login_tokens issued; /* with no id */
    struct json_object *tree;
};

struct login_reply login_reply_read(const struct login_spec *spec, enum login_step step, struct bytes body);
/* For SHAPE_KNOWN: the body, with the placeholders of `tokens`, which hold those that were issued. */
const char *login_reply_format(const struct login_spec *spec, enum login_step step,
                               const struct login_reply *reply, const struct login_tokens *tokens);
