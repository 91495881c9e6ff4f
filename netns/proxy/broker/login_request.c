#include "netns/proxy/broker/login_request.h"

#include "base/format/json_write.h"
#include "policy/net/request_path.h"

#include <ctype.h>
#include <json-c/linkhash.h>

/* Routers differ on case, on dot segments and empty ones, on ;parameters, and on a format's extension. */
static const char *loosely(struct bytes path) {
    enum { DECODINGS = 3 };
    const char *text = text_slice(path.data, path.length);
    for (int i = 0; i < DECODINGS; i++) text = percent_decoded((struct bytes){text, strlen(text)});
    const strings segments =
        text_split(text_replace(http_lower((struct bytes){text, strcspn(text, "?#")}), "\\", "/"), '/');
    strings kept = {0};
    EACH (segment, &segments) {
        const char *name = text_trim(text_slice(*segment, strcspn(*segment, ";\x01")));
        if (text_equal(name, ".."))
            kept.count -= kept.count > 0;
        else if (*name && !text_equal(name, "."))
            PUSH(&kept, text_slice(name, 1 + strcspn(name + 1, ".")));
    }
    return strings_join(&kept, "/");
}

enum login_url_kind login_request_url(const struct login_spec *spec, const struct http_request *request) {
    const char *path = loosely(http_path_of(request->path));
    enum login_url_kind kind = 0;
    for (; kind < LOGIN_URL_COUNT; kind++) {
        const char *known = spec->urls[kind].path;
        if (*known && text_equal(path, loosely((struct bytes){known, strlen(known)}))) break;
    }
    return kind;
}

const char *login_request_problem(const struct login_url *url, const struct endpoint *to,
                                  const struct http_request *request) {
    if (!endpoint_same_host(&url->host, to) || url->host.port != to->port ||
        !http_is_exactly(request->path, url->path) || !http_is_exactly(request->method, "POST"))
        return text_format("is not a POST to %s%s", url->host.name, url->path);
    struct bytes rest = request->fields;
    for (struct http_field field; rest.length && http_take_field(&rest, &field);) {
        const char *name = http_name_for_servers(field.name), *value = http_lower(field.value);
        if (text_equal(name, "range") || text_equal(name, "content-encoding") || text_equal(name, "upgrade"))
            return text_format("has the header %s", name);
        if (text_equal(name, "accept") && !text_after(value, "application/json") && !text_equal(value, "*/*"))
            return "does not ask for JSON";
    }
    return request->has_other_codings ? "has a transfer coding" : NULL;
}

enum login_encoding login_request_encoding(const struct http_request *request) {
    strings types = {0};
    struct bytes rest = request->fields;
    for (struct http_field field; rest.length && http_take_field(&rest, &field);)
        if (text_equal(http_name_for_servers(field.name), "content-type")) {
            if (!http_is(field.name, "content-type")) return ENCODING_OTHER;
            PUSH(&types, text_replace(text_replace(http_lower(field.value), " ", ""), ";charset=utf-8", ""));
        }
    const char *type = types.count == 1 ? types.items[0] : "";
    if (text_equal(type, "application/json")) return ENCODING_JSON;
    return text_equal(type, "application/x-www-form-urlencoded") ? ENCODING_FORM : ENCODING_OTHER;
}

static const char *form_decoded(const char *text, size_t length) {
    const char *spaced = text_replace(text_slice(text, length), "+", " ");
    return percent_decoded((struct bytes){spaced, strlen(spaced)});
}

static struct json_object *parse_form(const char *text) {
    const strings pairs = text_split(text, '&');
    struct json_object *parameters = json_keep(json_object_new_object());
    if (pairs.count > MAX_LOGIN_PARAMETERS) return NULL;
    EACH (pair, &pairs) {
        const char *equals = strchrnul(*pair, '='), *name = form_decoded(*pair, (size_t)(equals - *pair)),
                   *value = equals + (*equals == '=');
        if (json_object_object_get_ex(parameters, name, NULL)) return NULL;
        json_set(parameters, name, json_object_new_string(form_decoded(value, strlen(value))));
    }
    return parameters;
}

static struct json_object *parse_json(const char *text) {
    struct error err;
    struct json_object *parameters = json_parse(text, strlen(text), &err);
    return parameters ? json_keep(parameters) : NULL;
}

struct json_object *login_parameters_parse(enum login_encoding encoding, struct bytes body) {
    const char *text = body.length ? text_slice(body.data, body.length) : "";
    if (encoding == ENCODING_OTHER || strlen(text) != body.length) return NULL;
    struct json_object *parameters = encoding == ENCODING_JSON ? parse_json(text) : parse_form(text);
    if (!parameters || json_object_object_length(parameters) > MAX_LOGIN_PARAMETERS) return NULL;
    /* Some servers ignore a name's case, or a [] after it. */
    json_object_object_foreach(parameters, name, value) {
        (void)value;
        if (!*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")]) return NULL;
    }
    return parameters;
}

const char *login_parameters_format(enum login_encoding encoding, struct json_object *parameters) {
    struct buffer out = {0};
    if (encoding == ENCODING_JSON) return json_format(parameters, JSON_COMPACT);
    json_object_object_foreach(parameters, name, value) {
        buffer_printf(&out, "%s%s=", out.length ? "&" : "", name);
        for (const unsigned char *at = (const unsigned char *)json_object_get_string(value); *at; at++)
            buffer_printf(&out, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
    }
    return buffer_text(&out);
}
