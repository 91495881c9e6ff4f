#include "netns/proxy/broker/login_reply.h"

#include "base/format/json_write.h"

#include <ctype.h>

static bool gives_key(enum login_step step) {
    return step == STEP_EXCHANGE_FOR_KEY || step == STEP_CREATE_KEY;
}

/* NULL if this step's reply has no such token. */
static const char *field_of(const struct login_spec *spec, enum login_step step, enum token_kind kind) {
    if (kind != TOKEN_API_KEY) return gives_key(step) ? NULL : token_kind_names[kind];
    if (step == STEP_CREATE_KEY) return spec->key_field;
    return step == STEP_EXCHANGE_FOR_KEY ? token_kind_names[TOKEN_ACCESS] : NULL;
}

static bool has_long_word(struct bytes body) {
    const unsigned char *text = body.data;
    size_t run = 0;
    for (size_t i = 0; i < body.length && run < SHORTEST_DISTINCT_TOKEN; i++)
        run = isalnum(text[i]) || (text[i] && strchr("-._~+/=%", text[i])) ? run + 1 : 0;
    return run >= SHORTEST_DISTINCT_TOKEN;
}

static bool read_tokens(const struct login_spec *spec, enum login_step step, struct login_reply *reply) {
    const char **values = reply->issued.values;
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        const char *field = field_of(spec, step, kind);
        if (!field || !json_at(reply->tree, field) || json_is(reply->tree, field, "")) continue;
        const char *token = json_text_at(reply->tree, field);
        if (!token_is_valid(token)) return false;
        /* The tree's own is freed when its placeholder is put in. */
        values[kind] = text_format("%s", token);
    }
    const char *account = *spec->account_field ? json_text_at(reply->tree, spec->account_field) : NULL;
    if (!gives_key(step))
        reply->issued.account = login_account(account ? text_format("%s", account) : NULL, values[TOKEN_ID]);
    return values[gives_key(step) ? TOKEN_API_KEY : TOKEN_ACCESS];
}

struct login_reply login_reply_read(const struct login_spec *spec, enum login_step step, struct bytes body) {
    struct error err;
    struct login_reply reply = {
        SHAPE_KNOWN,
        .tree = body.length ? json_parse(text_slice(body.data, body.length), body.length, &err) : NULL};
    if (reply.tree) json_keep(reply.tree);
    if (read_tokens(spec, step, &reply)) return reply;
    /* Some servers report errors with 200, and a job could provoke one to end the brokering. */
    return (struct login_reply){
        .shape = json_at(reply.tree, "error") || !has_long_word(body) ? SHAPE_NO_TOKEN : SHAPE_UNKNOWN};
}

const char *login_reply_format(const struct login_spec *spec, enum login_step step,
                               const struct login_reply *reply, const struct login_tokens *tokens) {
    if (gives_key(step)) {
        json_object_object_del(reply->tree, token_kind_names[TOKEN_REFRESH]);
        json_object_object_del(reply->tree, token_kind_names[TOKEN_ID]);
    }
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        if (reply->issued.values[kind])
            json_set(reply->tree, field_of(spec, step, kind),
                     json_new_exact_text(login_placeholder(spec, tokens, kind)));
    return login_hide_tokens(spec, tokens, json_format(reply->tree, JSON_COMPACT));
}
