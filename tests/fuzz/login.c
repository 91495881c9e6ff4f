/* A login's requests, replies and store. The first byte chooses the encoding and the step. */
#include "netns/proxy/broker/login_reply.h"
#include "netns/proxy/broker/login_request.h"
#include "tests/fuzz/common/input.h"

static const struct login_spec spec = {
    .urls = {{.path = "/oauth/token"}, {.path = "/oauth/revoke"}, {.path = ""}},
    .key_field = "raw_key",
    .account_field = "account.uuid",
    .prefixes = {"at-", "", "", "sk-"},
};

static void check_request(enum login_encoding encoding, struct bytes body) {
    struct json_object *parameters = login_parameters_parse(encoding, body);
    if (!parameters) return;
    const char *text = login_parameters_format(encoding, parameters);
    struct json_object *again = login_parameters_parse(encoding, (struct bytes){text, strlen(text)});
    REQUIRE(again && text_equal(text, login_parameters_format(encoding, again)));
}

static void check_tokens(const struct login_tokens *tokens) {
    struct login_tokens again;
    struct error err;
    const char *text = login_tokens_format(tokens);
    REQUIRE(login_tokens_parse(text, &again, &err) && text_equal(text, login_tokens_format(&again)));
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        if (tokens->values[kind])
            REQUIRE(login_real_token(&spec, tokens, login_placeholder(&spec, tokens, kind)) ==
                    tokens->values[kind]);
}

static void check_reply(enum login_step step, struct bytes body) {
    struct login_reply reply = login_reply_read(&spec, step, body);
    if (reply.shape != SHAPE_KNOWN) return;
    reply.issued.id = "0123456789abcdef";
    check_tokens(&reply.issued);
    REQUIRE(strstr(login_reply_format(&spec, step, &reply, &reply.issued), "aasm-"));
}

void fuzz(struct bytes input) {
    if (!input.length) return;
    const unsigned choice = *(const unsigned char *)input.data;
    const struct bytes rest = {(const char *)input.data + 1, input.length - 1};
    const char *text = text_slice(rest.data, rest.length);
    struct login_tokens tokens;
    struct error err;
    check_request(choice % 2 ? ENCODING_JSON : ENCODING_FORM, rest);
    check_reply(STEP_SIGN_IN + choice / 2 % STEP_CREATE_KEY, rest);
    login_request_url(&spec, &(struct http_request){.path = rest});
    login_request_encoding(&(struct http_request){.fields = rest});
    login_placeholder_kind(&spec, text);
    if (login_tokens_parse(text, &tokens, &err)) check_tokens(&tokens);
}
