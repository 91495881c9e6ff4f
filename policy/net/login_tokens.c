#include "policy/net/login_tokens.h"

#include "base/format/base64.h"
#include "base/format/json_write.h"

#define BASE64URL "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
#define MARK "aasm-"

const char *const token_kind_names[] = {TOKEN_KINDS(AS_TOKEN)};

bool token_is_valid(const char *token) {
    if (!token || !*token || strlen(token) > MAX_TOKEN_BYTES) return false;
    for (const unsigned char *at = (const unsigned char *)token; *at; at++)
        if (*at <= ' ' || *at > '~' || *at == '"' || *at == '\\') return false;
    return true;
}

static bool starts_with_id(const char *text) { return strspn(text, "0123456789abcdef") == LOGIN_ID_DIGITS; }

const char *login_tokens_format(const struct login_tokens *tokens) {
    struct json_object *root = json_object_new_object();
    if (tokens->id) json_set(root, "id", json_new_exact_text(tokens->id));
    if (tokens->account) json_set(root, "account", json_new_exact_text(tokens->account));
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        if (tokens->values[kind])
            json_set(root, token_kind_names[kind], json_new_exact_text(tokens->values[kind]));
    if (tokens->is_unbrokered) json_set(root, "unbrokered", json_object_new_boolean(true));
    return json_finish(root);
}

bool login_tokens_parse(const char *text, struct login_tokens *out, struct error *err) {
    struct json_object *root = json_parse(text, strlen(text), err);
    if (!root) return error_set(err, 0, "it is not a JSON object");
    json_keep(root);
    struct login_tokens tokens = {json_text_at(root, "id"),
                                  login_account(json_text_at(root, "account"), NULL),
                                  .is_unbrokered = json_object_get_boolean(json_at(root, "unbrokered"))};
    if (tokens.id && (!starts_with_id(tokens.id) || tokens.id[LOGIN_ID_DIGITS]))
        return error_set(err, 0, "its id is damaged");
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        tokens.values[kind] = json_text_at(root, token_kind_names[kind]);
        if (json_at(root, token_kind_names[kind]) && (!tokens.id || !token_is_valid(tokens.values[kind])))
            return error_set(err, 0, "its %s is damaged", token_kind_names[kind]);
    }
    *out = tokens;
    return true;
}

static struct json_object *decode_segment(const char *segment, size_t length) {
    const char *digits = text_replace(text_replace(text_slice(segment, length), "-", "+"), "_", "/"),
               *padded = text_format("%s%.*s", digits, (int)(-length % 4), "===");
    char *decoded = arena_alloc(strlen(padded) + 1, 1);
    struct error err;
    if (!base64_decode(padded, strlen(padded), decoded, &length)) return NULL;
    decoded[length] = '\0';
    struct json_object *object = json_parse(decoded, length, &err);
    return object ? json_keep(object) : NULL;
}

/* NULL unless it is a signed JWT. An opaque token may have two dots as well. */
static struct json_object *jwt_claims(const char *token) {
    const size_t header = strspn(token, BASE64URL);
    if (token[header] != '.') return NULL;
    const char *payload = token + header + 1, *end = payload + strspn(payload, BASE64URL);
    if (*end != '.' || !end[1] || strchr(end + 1, '.')) return NULL;
    return decode_segment(token, header) ? decode_segment(payload, (size_t)(end - payload)) : NULL;
}

const char *login_account(const char *account, const char *id_token) {
    if (!account && id_token) account = json_text_at(jwt_claims(id_token), "sub");
    return token_is_valid(account) && strlen(account) <= MAX_ACCOUNT_BYTES ? account : NULL;
}

static const char *suffix_of(enum token_kind kind) {
    return text_format("-%s-placeholder", token_kind_names[kind]);
}

const char *login_placeholder(const struct login_spec *spec, const struct login_tokens *tokens,
                              enum token_kind kind) {
    const char *token = tokens->values[kind],
               *prefix = jwt_claims(token) ? text_slice(token, (size_t)(strrchr(token, '.') + 1 - token))
                                           : spec->prefixes[kind];
    return text_format("%s" MARK "%s%s", prefix, tokens->id, suffix_of(kind));
}

/* Where the id is in a placeholder of this kind, or NULL. A JWT's claims may be those of before a refresh. */
static const char *id_in(const struct login_spec *spec, const char *text, enum token_kind kind) {
    const char *mark = jwt_claims(text) ? strrchr(text, '.') + 1 : text_after(text, spec->prefixes[kind]),
               *id = mark ? text_after(mark, MARK) : NULL;
    return id && starts_with_id(id) && text_equal(id + LOGIN_ID_DIGITS, suffix_of(kind)) ? id : NULL;
}

enum token_kind login_placeholder_kind(const struct login_spec *spec, const char *text) {
    enum token_kind kind = 0;
    while (kind < TOKEN_KIND_COUNT && !id_in(spec, text, kind)) kind++;
    return kind;
}

const char *login_real_token(const struct login_spec *spec, const struct login_tokens *tokens,
                             const char *text) {
    const enum token_kind kind = login_placeholder_kind(spec, text);
    const char *id = kind < TOKEN_KIND_COUNT ? id_in(spec, text, kind) : NULL;
    return id && tokens->id && text_after(id, tokens->id) ? tokens->values[kind] : NULL;
}

const char *login_hide_tokens(const struct login_spec *spec, const struct login_tokens *tokens,
                              const char *text) {
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        const char *token = tokens->values[kind];
        if (!token) continue;
        const char *quote = strlen(token) < SHORTEST_DISTINCT_TOKEN ? "\"" : "";
        text = text_replace(text, text_format("%s%s%s", quote, token, quote),
                            text_format("%s%s%s", quote, login_placeholder(spec, tokens, kind), quote));
    }
    return text;
}

const char *login_unbrokered_text(const struct login_spec *spec) {
    return text_format(
        "%s's login is not brokered: it came in a shape that aasm does not know, so the job can "
        "read its tokens and use another account; to try again, run: %s",
        spec->tool, spec->sign_in_command);
}
