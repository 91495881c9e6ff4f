#include "netns/proxy/http/request.h"

#include "netns/proxy/http/framing.h"

static const char malformed[] = "its HTTP request is malformed";

static const char *read_target(const char *at, const char *end, struct http_request *out) {
    static const char scheme[] = "http://";
    out->path = http_span(at, end);
    out->has_target = out->connect || (*at != '/' && !http_is(out->path, "*"));
    if (out->connect) {
        bool valid = endpoint_parse(at, out->path.length, 0, &out->target) && out->target.port;
        return valid ? NULL : "its CONNECT does not name one host and port";
    }
    if (!out->has_target) return NULL;
    if (!http_starts_with(out->path, scheme))
        return "its HTTP request is not for an http:// URL; anything else needs CONNECT";
    const char *authority = at += strlen(scheme);
    while (at < end && *at != '/' && *at != '?') at++;
    out->path = http_span(at, end);
    if (!endpoint_parse(authority, (size_t)(at - authority), HTTP_PORT, &out->target))
        return "the URL of its HTTP request does not name one host";
    return NULL;
}

static const char *read_request_line(const char *start, const char *end, struct http_request *out) {
    const char *at = start;
    while (http_is_token(*at)) at++;
    if (at == start || *at != ' ' || memchr(start, '\t', (size_t)(end - start))) return malformed;
    const char *target = at + 1, *space = memchr(target, ' ', (size_t)(end - target));
    if (!space || space == target) return malformed;
    out->method = http_span(start, at);
    out->version = http_span(space + 1, end);
    out->connect = http_is(out->method, "CONNECT");
    if (!http_is_exactly(out->version, "HTTP/1.1") && !http_is_exactly(out->version, "HTTP/1.0"))
        return malformed;
    return read_target(target, space, out);
}

/* What the fields have said so far, beyond what `struct http_request` keeps. */
struct fields_seen {
    bool framing, upgrade, connection_upgrade;
};

static bool has_trailing_tab(const struct http_field *field) {
    const char *after_value = (const char *)field->value.data + field->value.length;
    const char *end = (const char *)field->line.data + field->line.length;
    return memchr(after_value, '\t', (size_t)(end - after_value));
}

/* Only the registered codings, so that no server can take another word for chunked. */
static bool read_codings(struct bytes list, struct http_request *out) {
    if (!list.length || *(const char *)list.data == ',' || ((const char *)list.data)[list.length - 1] == ',')
        return false;
    for (struct bytes coding; http_take_element(&list, &coding); out->has_other_codings = true) {
        if (http_is(coding, "chunked")) return !list.length;
        if (!http_is(coding, "gzip") && !http_is(coding, "x-gzip") && !http_is(coding, "deflate") &&
            !http_is(coding, "compress") && !http_is(coding, "x-compress"))
            return false;
    }
    return false;
}

/* For Content-Length and Transfer-Encoding, of which a request may have one in all. */
static const char *read_framing(const struct http_field *field, struct fields_seen *seen,
                                struct http_request *out) {
    static const char ambiguous[] = "the length of its HTTP request is ambiguous";
    if (seen->framing) return ambiguous;
    seen->framing = true;
    if (http_is(field->name, "transfer-encoding")) {
        if (!read_codings(field->value, out) || !http_is(out->version, "HTTP/1.1")) return ambiguous;
        out->chunked = true;
    } else if (!http_parse_content_length(field->value, &out->content_length)) {
        return malformed;
    }
    /* The grammar allows it, but some parsers then fail to recognise the value. */
    return has_trailing_tab(field) ? malformed : NULL;
}

static const char *read_host(struct bytes value, struct http_request *out) {
    if (out->has_host || !endpoint_parse(value.data, value.length, 0, &out->host))
        return "its HTTP request does not have one valid Host header";
    out->has_host = true;
    return NULL;
}

static bool list_holds(struct bytes list, const char *word) {
    for (struct bytes element; http_take_element(&list, &element);)
        if (http_is(element, word)) return true;
    return false;
}

static const char *read_field(const struct http_field *field, struct fields_seen *seen,
                              struct http_request *out) {
    struct bytes name = field->name;
    if (http_is(name, "host")) return read_host(field->value, out);
    if (http_is(name, "content-length") || http_is(name, "transfer-encoding"))
        return read_framing(field, seen, out);
    /* Some parsers take any name that starts like this for Transfer-Encoding. */
    if (http_starts_with(name, "transfer-encoding")) return malformed;
    if (http_is(name, "expect")) out->expects_continue |= http_is(field->value, "100-continue");
    if (http_is(name, "upgrade")) seen->upgrade |= field->value.length > 0;
    if (http_is(name, "connection") || http_is(name, "proxy-connection")) {
        seen->connection_upgrade |= list_holds(field->value, "upgrade");
        out->asks_to_close |= list_holds(field->value, "close");
    }
    return NULL;
}

static const char *read_fields(struct http_request *out) {
    struct fields_seen seen = {0};
    unsigned count = 0;
    for (struct bytes rest = out->fields; rest.length;) {
        struct http_field field;
        if (!http_take_field(&rest, &field)) return malformed;
        if (++count > MAX_HEADERS) return "its HTTP request has more than 200 headers";
        const char *problem = read_field(&field, &seen, out);
        if (problem) return problem;
    }
    if (!out->has_host && !out->has_target && http_is(out->version, "HTTP/1.1"))
        return "its HTTP request has no Host header";
    if (out->connect && (out->content_length || out->chunked)) return malformed;
    out->upgrade = seen.upgrade && seen.connection_upgrade;
    return NULL;
}

/* Leaves `*head_length` alone if more bytes are needed. */
static const char *find_head(const char *data, size_t length, size_t *searched, size_t *head_length) {
    const char *limit = data + (length < MAX_HEAD_BYTES ? length : MAX_HEAD_BYTES);
    for (const char *at = data + *searched; (at = memchr(at, '\n', (size_t)(limit - at))); at++) {
        if (at == data || at[-1] != '\r') return "a line of its HTTP request does not end in CRLF";
        if (at - data >= CRLF_BYTES && at[-CRLF_BYTES] == '\n') {
            *searched = 0;
            *head_length = (size_t)(at + 1 - data);
            return NULL;
        }
    }
    *searched = (size_t)(limit - data);
    return length < MAX_HEAD_BYTES ? NULL : "the head of its HTTP request is larger than 64 KiB";
}

const char *http_parse_request(const char *data, size_t length, size_t *searched, struct http_request *out) {
    *out = (struct http_request){0};
    const char *problem = find_head(data, length, searched, &out->length);
    if (problem || !out->length) return problem;
    const char *empty_line = data + out->length - CRLF_BYTES;
    const char *request_line_end = http_line_end(data, empty_line);
    if (!request_line_end) return malformed;
    out->fields = http_span(request_line_end + CRLF_BYTES, empty_line);
    problem = read_request_line(data, request_line_end, out);
    return problem ? problem : read_fields(out);
}

bool http_upgrade_passes(const struct http_request *request) {
    struct bytes rest = request->fields;
    for (struct http_field field; request->upgrade && rest.length && http_take_field(&rest, &field);)
        for (struct bytes protocol;
             http_is(field.name, "upgrade") && http_take_element(&field.value, &protocol);)
            if (http_starts_with(protocol, "h2") || http_starts_with(protocol, "http") ||
                http_starts_with(protocol, "tls"))
                return false;
    return request->upgrade;
}
