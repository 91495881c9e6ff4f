#include "netns/proxy/broker/issued.h"

#include "base/format/json_read.h"
#include "netns/proxy/broker/exclusive.h"
#include "policy/net/request_path.h"

#include <json-c/json.h>
#include <strings.h>

#define LFS_TYPE "application/vnd.git-lfs+json"

/* A shorter value can be in a request by chance. */
enum { SHORTEST_REPEATED = 6, SHORTEST_SESSION = 16, DECODINGS = 4 };

/* The texts are from malloc. */
static struct entry {
    char *scope; /* a host, or a dot and a domain that holds it */
    char *token, *real;
} entries[MAX_ISSUED];
static size_t next;

static const char *host_of(const struct endpoint *endpoint) {
    struct endpoint host = *endpoint;
    host.port = 0;
    return endpoint_text(&host, arena_alloc(ENDPOINT_TEXT_SIZE, 1));
}

static bool is_in_scope(const char *host, const char *scope) {
    return *scope == '.' ? text_ends_with(host, scope) || text_equal(host, scope + 1)
                         : text_equal(host, scope);
}

static const struct entry *find(const char *host, const char *token) {
    for (const struct entry *entry = entries; entry < entries + MAX_ISSUED; entry++)
        if (entry->token && entry->scope && text_equal(entry->token, token) &&
            is_in_scope(host, entry->scope))
            return entry;
    return NULL;
}

static void add(const char *scope, const char *token, const char *real) {
    if (!*token || strlen(token) > MAX_ISSUED_BYTES || find(scope, token)) return;
    struct entry *entry = &entries[next++ % MAX_ISSUED];
    free(entry->scope);
    free(entry->token);
    free(entry->real);
    *entry = (struct entry){strdup(scope), strdup(token), real ? strdup(real) : NULL};
}

void issued_add(const struct endpoint *by, const char *token, const char *real) {
    add(host_of(by), token, real);
}

bool issued_by(const struct endpoint *host, const char *token) { return find(host_of(host), token); }

const char *issued_real_value(const struct endpoint *host, const char *token) {
    const struct entry *entry = find(host_of(host), token);
    return entry ? entry->real : NULL;
}

void issued_forget_real_values(void) {
    for (struct entry *entry = entries; entry < entries + MAX_ISSUED; entry++) {
        if (!entry->real) continue;
        free(entry->scope);
        free(entry->token);
        free(entry->real);
        *entry = (struct entry){0};
    }
}

static const char *fully_decoded(struct bytes text) {
    const char *decoded = percent_decoded(text);
    for (int i = 1; i < DECODINGS; i++) decoded = percent_decoded((struct bytes){decoded, strlen(decoded)});
    return decoded;
}

static const char *without_json_escapes(struct bytes body) {
    struct error err;
    struct json_object *parsed = json_parse(text_slice(body.data, body.length), body.length, &err);
    return parsed ? json_object_to_json_string_ext(json_keep(parsed), JSON_C_TO_STRING_NOSLASHESCAPE) : "";
}

static bool is_repeated(const struct issuer *by, const char *token) {
    ARENA_SCOPE;
    const struct bytes body = by->request_body;
    const char *plain = fully_decoded((struct bytes){token, strlen(token)});
    if (strlen(token) < SHORTEST_REPEATED) return false;
    if (strstr(fully_decoded(by->request_head), plain)) return true;
    return body.length && (memmem(body.data, body.length, token, strlen(token)) ||
                           strstr(fully_decoded(body), plain) || strstr(without_json_escapes(body), token));
}

/* Hosts do copy a language, or the page to return to, from a request into a cookie. */
static bool is_repeated_session(const struct issuer *by, const char *cookie) {
    const char *content = strchr(cookie, '=') + 1,
               *plain = fully_decoded((struct bytes){content, strlen(content)});
    return strlen(plain) >= SHORTEST_SESSION && *plain != '/' && !strstr(plain, "://") &&
           is_repeated(by, content);
}

static void learn_cookie(const struct issuer *by, const char *value) {
    const strings parts = text_split(value, ';');
    const char *scope = host_of(by->host);
    EACH (part, &parts) {
        const char *attribute = text_trim(*part);
        if (part == parts.items || strncasecmp(attribute, "domain=", strlen("domain=")) != 0) continue;
        const char *name = attribute + strlen("domain="),
                   *domain = text_format(".%s", http_lower((struct bytes){name + (*name == '.'),
                                                                          strlen(name) - (*name == '.')}));
        if (strchr(domain + 1, '.') && is_in_scope(host_of(by->host), domain)) scope = domain;
    }
    const char *cookie = parts.count ? exclusive_plain_cookie(parts.items[0]) : NULL;
    if (cookie && !is_repeated_session(by, cookie)) add(scope, cookie, NULL);
}

static void learn_token(const struct issuer *by, const char *token) {
    if (!is_repeated(by, token)) issued_add(by->host, token, NULL);
}

/* No header can hold a line break, so this is good only in a query. */
static const char *parameter_text(const struct http_parameter *parameter) {
    return text_format("%s\n%s", parameter->name, parameter->value);
}

bool issued_in_url(const struct endpoint *host, const struct http_parameter *parameter) {
    return issued_by(host, parameter_text(parameter));
}

static void learn_from_urls(const struct issuer *by, const char *text) {
    for (const char *at = text; (at = strchr(at, '?'));) {
        struct bytes query = {at + 1, strcspn(at + 1, "#> ")};
        at += 1 + query.length;
        for (struct http_parameter parameter; http_take_parameter(&query, &parameter);)
            if (exclusive_is_credential_parameter(parameter.name) && !is_repeated(by, parameter.value))
                issued_add(by->host, parameter_text(&parameter), NULL);
    }
}

static bool is_cloudflares(const char *cookie) {
    return text_after(cookie, "__cf") || text_after(cookie, "_cfuvid=") || text_after(cookie, "cf_");
}

void issued_learn_from_fields(const struct issuer *by, struct bytes fields, bool any_cookie) {
    for (struct http_field field; fields.length && http_take_field(&fields, &field);) {
        const char *value = text_slice(field.value.data, field.value.length);
        if (http_is(field.name, "set-cookie") && (any_cookie || is_cloudflares(value)))
            learn_cookie(by, value);
        if (http_is(field.name, "location") || http_is(field.name, "link")) learn_from_urls(by, value);
    }
}

/* A file that is only downloaded could be anyone's, so the request has to look like one for a token. */
bool issued_may_be_in_body(struct bytes method, struct bytes path, struct bytes content_type) {
    const char *last = memrchr(path.data, '/', path.length),
               *name = last ? http_lower(http_span(last + 1, (const char *)path.data + path.length)) : "";
    bool asks = http_is(method, "POST") || http_is(method, "PUT") || text_equal(name, "token") ||
                text_equal(name, "auth");
    return asks &&
           (http_starts_with(content_type, "application/json") || http_starts_with(content_type, LFS_TYPE));
}

static void learn_lfs_actions(const struct issuer *by, struct json_object *batch) {
    static const char *const actions[] = {"actions.download", "actions.upload", "actions.verify"};
    struct json_object *objects = json_at(batch, "objects");
    EACH_JSON (object, objects)
        for (size_t i = 0; i < COUNT(actions); i++) {
            struct json_object *action = json_at(object, actions[i]);
            const char *header = json_text_at(action, "header.Authorization"),
                       *url = json_text_at(action, "href");
            if (header) learn_token(by, exclusive_without_scheme(header));
            if (url) learn_from_urls(by, url);
        }
}

/* Only where APIs put their own tokens: deeper in a reply, a host may be repeating what the job told it. */
void issued_learn_from_body(const struct issuer *by, struct bytes content_type, struct bytes body) {
    static const char *const keys[] = {"access_token", "accessToken", "id_token",         "jwt",
                                       "token",        "data.token",  "auth.client_token"};
    struct error err;
    struct json_object *reply =
        body.length ? json_parse(text_slice(body.data, body.length), body.length, &err) : NULL;
    if (!reply) return;
    json_keep(reply);
    if (http_starts_with(content_type, LFS_TYPE)) learn_lfs_actions(by, reply);
    for (size_t i = 0; i < COUNT(keys) && !by->has_more_body; i++)
        if (json_text_at(reply, keys[i])) learn_token(by, json_text_at(reply, keys[i]));
}
