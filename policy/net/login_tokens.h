/* The tokens of a brokered login, and their placeholders. These allocate from the current arena. */
#pragma once

#include "base/format/json_read.h"
#include "policy/net/login_spec.h"

enum { MAX_TOKEN_BYTES = 8192, MAX_ACCOUNT_BYTES = 256, LOGIN_ID_DIGITS = 16 };
/* A shorter word could be any text. */
enum { SHORTEST_DISTINCT_TOKEN = 16 };

/* Zeroed is signed out. Each text may be NULL. */
struct login_tokens {
    /* In each placeholder. It outlasts refreshes but not the next sign-in, after which a tool may revoke
     * what it had before. */
    const char *id;
    const char *account;
    const char *values[TOKEN_KIND_COUNT];
    bool is_unbrokered; /* the job has tokens of a shape that is not known */
};

static inline bool login_exists(const struct login_tokens *tokens) {
    return tokens->id || tokens->is_unbrokered;
}

const char *login_tokens_format(const struct login_tokens *tokens);
MUST_USE bool login_tokens_parse(const char *text, struct login_tokens *out, struct error *err);

/* Whether it can go in a header, and in JSON with no escape. Accepts NULL. */
bool token_is_valid(const char *token);
/* `account` if it can be stored, or else the `sub` claim of `id_token`, or NULL. Both may be NULL. */
const char *login_account(const char *account, const char *id_token);

/* For a token that is set. That of a JWT keeps its claims, which tools read, and lacks its signature. */
const char *login_placeholder(const struct login_spec *spec, const struct login_tokens *tokens,
                              enum token_kind kind);
/* Of this sign-in or an earlier one. TOKEN_KIND_COUNT if `text` is no placeholder. */
enum token_kind login_placeholder_kind(const struct login_spec *spec, const char *text);
/* NULL unless `text` is a placeholder of this sign-in. */
const char *login_real_token(const struct login_spec *spec, const struct login_tokens *tokens,
                             const char *text);
/* `text` with a placeholder for each token in it. */
const char *login_hide_tokens(const struct login_spec *spec, const struct login_tokens *tokens,
                              const char *text);

/* What a run says while `is_unbrokered`. */
const char *login_unbrokered_text(const struct login_spec *spec);
