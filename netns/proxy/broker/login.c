/* The requests that give, renew and revoke a login's tokens. */
#include "netns/proxy/broker/login.h"

#include "base/os/random.h"
#include "netns/proxy/access.h"
#include "netns/proxy/broker/login_reply.h"
#include "netns/proxy/broker/login_request.h"
#include "netns/proxy/broker/login_state.h"
#include "netns/proxy/http/reply.h"

#include <stdio.h>

#define TOKEN_EXCHANGE "urn:ietf:params:oauth:grant-type:token-exchange"

struct login_exchange {
    struct proxy *proxy;
    struct login_spec *spec;
    const struct endpoint *to;
    enum login_url_kind url;
    enum login_encoding encoding;
    char problem[ENDPOINT_TEXT_SIZE]; /* with its head; or empty */
    enum login_step step;
    bool has_lock;
};

static const struct decision allowed = {.verdict = VERDICT_ALLOWED};

static struct decision unreadable(const struct login_exchange *login) {
    return decision_refusing(VERDICT_FAILED, "the stored login cannot be read; run: %s",
                             login->spec->sign_in_command);
}

struct login_exchange *login_begin(struct proxy *proxy, const struct endpoint *to,
                                   const struct http_request *request) {
    struct login_spec *spec = &proxy->network.login;
    if (!network_has_login(&proxy->network, to)) return NULL;
    const enum login_url_kind url = login_request_url(spec, request);
    if (url == LOGIN_URL_COUNT) return NULL;
    struct login_exchange *login = malloc(sizeof *login);
    if (!login) arena_exhausted();
    *login = (struct login_exchange){proxy, spec, to, url, .encoding = login_request_encoding(request)};
    const char *problem = login_request_problem(&spec->urls[url], to, request);
    if (problem) snprintf(login->problem, sizeof login->problem, "%s", problem);
    return login;
}

static void release_lock(struct login_exchange *login) {
    if (login->has_lock) login_state_unlock();
    login->has_lock = false;
}

void login_end(struct login_exchange *login) {
    if (login) release_lock(login);
    free(login);
}

static struct decision replace_body(struct buf *body, const char *text) {
    buf_clear(body);
    return buf_add(body, text, strlen(text)) ? allowed : decision_refusing(VERDICT_CAPACITY, BUFFERS_FULL);
}

/* Before the first sign-in no agent is at work, unless it has other access. Signing out elsewhere does not
 * stop one that is. */
static bool takes_any_account(const struct login_spec *spec) {
    return spec->is_sign_in || (!spec->has_other_access && !login_state_has_existed());
}

static struct decision begin_sign_in(struct login_exchange *login, const struct login_tokens *tokens) {
    if (tokens->is_unbrokered && !login->spec->is_sign_in) return allowed;
    login->step = STEP_SIGN_IN;
    return tokens->account || takes_any_account(login->spec)
               ? allowed
               : login_refusing(login->spec, "a job may not choose the account");
}

/* A placeholder of an earlier sign-in goes as it is, and the server answers as for any token that is void. */
static struct decision put_in_token(struct login_exchange *login, const struct login_tokens *tokens,
                                    struct json_object *parameters, const char *name, enum login_step step) {
    const char *given = json_text_at(parameters, name);
    if (!given || login_placeholder_kind(login->spec, given) == TOKEN_KIND_COUNT)
        return tokens->is_unbrokered
                   ? allowed
                   : login_refusing(login->spec,
                                    text_format("its %s is not that of the brokered login", name));
    const char *real = login_real_token(login->spec, tokens, given);
    if (!real) return allowed;
    json_set(parameters, name, json_new_exact_text(real));
    proxy_note(login->proxy, SUBJECT_CREDENTIAL, VERDICT_ALLOWED, login->to, LOGIN_IN_EVENTS);
    login->step = step;
    return allowed;
}

static struct decision judge(struct login_exchange *login, const struct login_tokens *tokens,
                             struct json_object *parameters) {
    if (login->url == LOGIN_URL_REVOCATION)
        return put_in_token(login, tokens, parameters, "token", STEP_PASS);
    if (json_is(parameters, "grant_type", "refresh_token"))
        return put_in_token(login, tokens, parameters, "refresh_token", STEP_REFRESH);
    if (json_is(parameters, "grant_type", TOKEN_EXCHANGE))
        return put_in_token(login, tokens, parameters, "subject_token", STEP_EXCHANGE_FOR_KEY);
    return begin_sign_in(login, tokens);
}

static struct decision refusing_unless_unbrokered(const struct login_tokens *tokens, const char *problem) {
    return tokens->is_unbrokered ? allowed
                                 : decision_refusing(VERDICT_MALFORMED, "a request for a login %s", problem);
}

static struct decision rewrite_request(struct login_exchange *login, struct buf *body) {
    struct login_tokens tokens;
    if (!login_state_get(&tokens)) return unreadable(login);
    if (*login->problem) return refusing_unless_unbrokered(&tokens, login->problem);
    if (login->url == LOGIN_URL_KEY) {
        login->step = tokens.is_unbrokered ? STEP_PASS : STEP_CREATE_KEY;
        return allowed;
    }
    struct json_object *parameters = login_parameters_parse(login->encoding, buf_bytes(body));
    if (!parameters)
        return refusing_unless_unbrokered(
            &tokens, "is not JSON or a form, of at most 64 distinct names in lower case");
    const struct decision decision = judge(login, &tokens, parameters);
    if (decision.verdict != VERDICT_ALLOWED) return decision;
    return replace_body(body, login_parameters_format(login->encoding, parameters));
}

struct decision login_rewrite_request(struct login_exchange *login, struct buf *body) {
    if (!access_to_login(login->proxy, login->to))
        return decision_refusing(VERDICT_REVOKED, "the login is no longer bound to it");
    if (!(login->has_lock = login_state_lock()))
        return decision_refusing(VERDICT_CAPACITY, "another request is changing the login; try again");
    const struct decision decision = rewrite_request(login, body);
    if (decision.verdict != VERDICT_ALLOWED || login->step == STEP_PASS) release_lock(login);
    return decision;
}

static bool is_same_account(const struct login_tokens *a, const struct login_tokens *b) {
    return a->account && b->account && text_equal(a->account, b->account);
}

static bool add_issued(struct login_tokens *tokens, const struct login_tokens *issued) {
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        if (issued->values[kind]) tokens->values[kind] = issued->values[kind];
    if (issued->account) tokens->account = issued->account;
    if (!tokens->id) tokens->id = random_hex(LOGIN_ID_DIGITS);
    return tokens->id;
}

/* The job's own tokens would be masked, and so lost, if the reply repeats one. */
static struct decision pass(const struct login_spec *spec, const struct login_tokens *tokens,
                            struct buf *body) {
    if (!body->length || memchr(body->data, '\0', body->length)) return allowed;
    return replace_body(body, login_hide_tokens(spec, tokens, text_slice(body->data, body->length)));
}

static struct decision rewrite_reply(struct login_exchange *login, struct buf *body) {
    struct login_spec *spec = login->spec;
    struct login_tokens tokens;
    const struct login_reply reply = login_reply_read(spec, login->step, buf_bytes(body));
    if (reply.shape == SHAPE_NO_TOKEN) return allowed;
    if (!login_state_get(&tokens)) return unreadable(login);
    if (login->step == STEP_SIGN_IN) {
        if (!takes_any_account(spec) && !is_same_account(&tokens, &reply.issued))
            return login_refusing(spec, reply.issued.account
                                            ? "that is not the account of the brokered login"
                                            : "the reply does not show that the account is the same");
        tokens = (struct login_tokens){0};
        spec->is_sign_in = false;
    }
    tokens.is_unbrokered |= reply.shape == SHAPE_UNKNOWN;
    if ((reply.shape == SHAPE_KNOWN && !add_issued(&tokens, &reply.issued)) || !login_state_set(&tokens))
        return decision_refusing(VERDICT_FAILED, "the new tokens could not be stored; make room in the state "
                                                 "directory, and try again before this run ends");
    if (reply.shape == SHAPE_UNKNOWN) return pass(spec, &tokens, body);
    return replace_body(body, login_reply_format(spec, login->step, &reply, &tokens));
}

struct decision login_rewrite_reply(struct login_exchange *login, unsigned status, struct buf *body) {
    const bool may_have_tokens = login->step != STEP_PASS && status >= HTTP_OK && status < HTTP_REDIRECTION;
    const struct decision decision = may_have_tokens ? rewrite_reply(login, body) : allowed;
    release_lock(login);
    return decision;
}
