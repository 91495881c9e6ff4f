/* The only file that uses http-parser. That is lenient, so each line is held to the grammar first. */
#include "netns/proxy/http/http.h"

#include <ctype.h>
#include <http_parser.h>
#include <strings.h>

enum { MAX_BODY_LINE = 8 << 10, MAX_SIZE_DIGITS = 15 };

static const char malformed[] = "its HTTP request is malformed";

bool http_is_token(char byte) {
    return isalnum((unsigned char)byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
}

bool http_is(struct bytes text, const char *word) {
    return text.length == strlen(word) && strncasecmp(text.data, word, text.length) == 0;
}

static struct bytes span(const char *start, const char *end) {
    return (struct bytes){start, (size_t)(end - start)};
}

/* Where the line's CRLF starts; NULL if a control character or the end comes first. */
static const char *line_end(const char *at, const char *end) {
    while (at < end && (*at == '\t' || !iscntrl((unsigned char)*at))) at++;
    return end - at >= 2 && at[0] == '\r' && at[1] == '\n' ? at : NULL;
}

struct field {
    struct bytes name, value, line;
};

static bool take_field(struct bytes *rest, struct field *out) {
    const char *start = rest->data, *limit = start + rest->length, *end = line_end(start, limit), *at = start;
    if (!end) return false;
    while (http_is_token(*at)) at++;
    if (at == start || *at != ':') return false;
    out->name = span(start, at++);
    out->line = span(start, end + 2);
    *rest = span(end + 2, limit);
    while (at < end && isblank((unsigned char)*at)) at++;
    while (at < end && isblank((unsigned char)end[-1])) end--;
    out->value = span(at, end);
    return true;
}

static const char *read_fields(struct http_request *out) {
    struct field field;
    unsigned count = 0, framings = 0;
    for (struct bytes rest = out->fields; rest.length;) {
        if (!take_field(&rest, &field)) return malformed;
        if (++count > MAX_HEADERS) return "its HTTP request has more than 200 headers";
        bool coded = http_is(field.name, "transfer-encoding");
        framings += coded || http_is(field.name, "content-length");
        if (framings > 1 ||
            (coded && (!http_is(field.value, "chunked") || !http_is(out->version, "HTTP/1.1"))))
            return "the length of its HTTP request is ambiguous";
        out->chunked |= coded;
        if (!http_is(field.name, "host")) continue;
        if (out->has_host || !endpoint_parse(field.value.data, field.value.length, 0, &out->host))
            return "its HTTP request does not have one valid Host header";
        out->has_host = true;
    }
    if (!out->has_host && !out->has_target && http_is(out->version, "HTTP/1.1"))
        return "its HTTP request has no Host header";
    return NULL;
}

static const char *read_target(const char *at, const char *end, struct http_request *out) {
    static const char scheme[] = "http://";
    out->path = span(at, end);
    out->has_target = out->connect || (*at != '/' && !http_is(out->path, "*"));
    if (out->connect)
        return endpoint_parse(at, out->path.length, 0, &out->target) && out->target.port
                   ? NULL
                   : "its CONNECT does not name one host and port";
    if (!out->has_target) return NULL;
    if (out->path.length < strlen(scheme) || strncasecmp(at, scheme, strlen(scheme)) != 0)
        return "its HTTP request is not for an http:// URL; anything else needs CONNECT";
    const char *authority = at += strlen(scheme);
    while (at < end && *at != '/' && *at != '?') at++;
    out->path = span(at, end);
    return endpoint_parse(authority, (size_t)(at - authority), HTTP_PORT, &out->target)
               ? NULL
               : "the URL of its HTTP request does not name one host";
}

static const char *read_request_line(const char *start, const char *end, struct http_request *out) {
    const char *at = start;
    while (http_is_token(*at)) at++;
    const char *target = at + 1, *gap = *at == ' ' ? memchr(target, ' ', (size_t)(end - target)) : NULL;
    if (at == start || !gap || gap == target || memchr(start, '\t', (size_t)(end - start))) return malformed;
    out->method = span(start, at);
    out->version = span(gap + 1, end);
    out->connect = http_is(out->method, "CONNECT");
    if (!http_is(out->version, "HTTP/1.1") && !http_is(out->version, "HTTP/1.0")) return malformed;
    return read_target(target, gap, out);
}

static int note_framing(http_parser *parser) {
    struct http_request *out = parser->data;
    /* It misses "chunked" before a tab, which a server would not. */
    if (out->chunked != (bool)(parser->flags & F_CHUNKED)) return -1;
    out->body = parser->flags & F_CONTENTLENGTH ? parser->content_length : 0;
    out->upgrade = parser->upgrade;
    return 1; /* The body is not the parser's to follow. */
}

/* The parser knows a fixed set of methods and URL characters, and the framing depends on neither. */
static bool read_framing(struct http_request *out) {
    static const char stand_in[] = "POST / ";
    const http_parser_settings settings = {.on_headers_complete = note_framing};
    const char *rest = out->version.data;
    size_t length = (size_t)((const char *)out->fields.data - rest) + out->fields.length + 2;
    http_parser parser = {.data = out};
    http_parser_init(&parser, HTTP_REQUEST);
    http_parser_execute(&parser, &settings, stand_in, strlen(stand_in));
    return http_parser_execute(&parser, &settings, rest, length) == length && parser.http_errno == HPE_OK &&
           out->body <= INT64_MAX && !(out->connect && (out->body || out->chunked));
}

const char *http_parse_request(const char *data, size_t length, size_t *searched, struct http_request *out) {
    const char *limit = data + (length < MAX_HEAD_BYTES ? length : MAX_HEAD_BYTES), *at = data + *searched;
    *out = (struct http_request){0};
    for (; (at = memchr(at, '\n', (size_t)(limit - at))); at++) {
        if (at == data || at[-1] != '\r') return "a line of its HTTP request does not end in CRLF";
        if (at - data >= 2 && at[-2] == '\n') break;
    }
    *searched = at ? 0 : (size_t)(limit - data);
    if (!at) return length < MAX_HEAD_BYTES ? NULL : "the head of its HTTP request is larger than 64 KiB";
    const char *first_end = line_end(data, at),
               *problem = first_end ? read_request_line(data, first_end, out) : malformed;
    if (problem) return problem;
    out->length = (size_t)(at + 1 - data);
    out->fields = span(first_end + 2, at - 1);
    problem = read_fields(out);
    return problem || read_framing(out) ? problem : malformed;
}

static bool add(struct buf *out, struct bytes text) { return buf_add(out, text.data, text.length); }
static bool add_text(struct buf *out, const char *text) { return buf_add(out, text, strlen(text)); }

bool http_forward_request(const struct http_request *request, const struct endpoint *to, bool absolute,
                          http_value_writer *write_value, void *argument, struct buf *out) {
    char text[ENDPOINT_TEXT_SIZE];
    const char *authority = endpoint_text(to, text), *path = request->path.data;
    bool whole_server = http_is(request->path, "*");
    bool added =
        add(out, request->method) && add_text(out, " ") &&
        (!absolute || (add_text(out, "http://") && add_text(out, authority))) &&
        (whole_server || (request->path.length && *path == '/') || add_text(out, "/")) &&
        ((whole_server && absolute) || add(out, request->path)) && add_text(out, " ") &&
        add(out, request->version) && add_text(out, "\r\n") &&
        (request->has_host || (add_text(out, "Host: ") && add_text(out, authority) && add_text(out, "\r\n")));
    struct field field;
    for (struct bytes rest = request->fields; added && take_field(&rest, &field);)
        if (!http_is(field.name, "proxy-authorization") && !http_is(field.name, "proxy-connection") &&
            !(absolute && http_is(field.name, "upgrade")))
            added = !write_value
                        ? add(out, field.line)
                        : add(out, field.name) && add_text(out, ": ") &&
                              write_value(argument, field.name, field.value, out) && add_text(out, "\r\n");
    return added && add_text(out, "\r\n");
}

static const char *find_body_line(const char *data, size_t length, size_t *line) {
    const char *newline = memchr(data, '\n', length < MAX_BODY_LINE ? length : MAX_BODY_LINE);
    *line = newline ? (size_t)(newline + 1 - data) : 0;
    if (!newline) return length < MAX_BODY_LINE ? NULL : "a line of its chunked body is longer than 8 KiB";
    return line_end(data, newline + 1) ? NULL : "its chunked body is malformed";
}

const char *http_parse_chunk_size(const char *data, size_t length, size_t *line, uint64_t *size) {
    const char *problem = find_body_line(data, length, line);
    if (problem || !*line) return problem;
    size_t digits = 0;
    for (*size = 0; isxdigit((unsigned char)data[digits]); digits++)
        *size = *size << 4 |
                (uint64_t)(data[digits] <= '9' ? data[digits] - '0' : (data[digits] | 0x20) - 'a' + 10);
    if (!digits || digits > MAX_SIZE_DIGITS || (data[digits] != '\r' && data[digits] != ';'))
        return "its chunked body is malformed";
    return NULL;
}

const char *http_parse_trailer(const char *data, size_t length, size_t *line) {
    const char *problem = find_body_line(data, length, line);
    struct field field;
    if (problem || *line <= 2) return problem;
    return take_field(&(struct bytes){data, *line}, &field) && !http_is(field.name, "host")
               ? NULL
               : "its chunked body is malformed";
}

enum { SWITCHING_PROTOCOLS = 101, FIRST_FINAL_STATUS = 200, NO_CONTENT = 204, NOT_MODIFIED = 304 };

struct http_replies {
    http_parser parser;
    enum reply_state state;
    bool to_head, to_upgrade;
};

struct http_replies *http_replies_create(void) {
    struct http_replies *replies = calloc(1, sizeof *replies);
    if (replies) replies->parser.data = replies;
    return replies;
}

void http_replies_expect(struct http_replies *replies, const struct http_request *request) {
    http_parser_init(&replies->parser, HTTP_RESPONSE);
    replies->state = REPLY_DUE;
    replies->to_head =
        request->method.length == strlen("HEAD") && memcmp(request->method.data, "HEAD", 4) == 0;
    replies->to_upgrade = request->upgrade;
}

/* 1 says that no body follows, whatever the headers say. */
static int note_reply_head(http_parser *parser) {
    const struct http_replies *replies = parser->data;
    unsigned status = parser->status_code;
    return replies->to_head || status < FIRST_FINAL_STATUS || status == NO_CONTENT || status == NOT_MODIFIED;
}

static int note_reply_end(http_parser *parser) {
    struct http_replies *replies = parser->data;
    if (parser->status_code == SWITCHING_PROTOCOLS)
        replies->state = replies->to_upgrade ? REPLY_SWITCHED : REPLY_GARBLED;
    else if (parser->status_code >= FIRST_FINAL_STATUS)
        replies->state = REPLY_COMPLETE;
    if (replies->state != REPLY_DUE) http_parser_pause(parser, 1);
    return 0;
}

void http_replies_follow(struct http_replies *replies, const char *data, size_t length) {
    const http_parser_settings settings = {.on_headers_complete = note_reply_head,
                                           .on_message_complete = note_reply_end};
    size_t used =
        replies->state == REPLY_DUE ? http_parser_execute(&replies->parser, &settings, data, length) : 0;
    /* A reply to no request shows that the server has seen one that we have not. */
    if (used < length && replies->state != REPLY_SWITCHED) replies->state = REPLY_GARBLED;
}

enum reply_state http_replies_state(const struct http_replies *replies) { return replies->state; }
