#include "netns/proxy/http/framing.h"

#include <ctype.h>

/* Few enough that a chunk and its size line together cannot overflow. */
enum { MAX_SIZE_DIGITS = 15 };

static const char malformed[] = "its chunked body is malformed";

bool http_parse_content_length(struct bytes value, uint64_t *out) {
    const char *digits = value.data;
    uint64_t number = 0;
    for (size_t i = 0; i < value.length; i++) {
        uint64_t digit = (uint64_t)(digits[i] - '0');
        if (digit > 9 || number > (INT64_MAX - digit) / 10) return false;
        number = number * 10 + digit;
    }
    *out = number;
    return value.length > 0;
}

struct http_body http_body_start(bool chunked, uint64_t content_length) {
    if (chunked) return (struct http_body){.next = BODY_CHUNK_SIZE};
    return (struct http_body){content_length ? BODY_CONTENT : BODY_END, .content_length = content_length};
}

/* Leaves `line` empty if more bytes are needed. */
static const char *find_line(const char *data, size_t length, struct bytes *line) {
    size_t window = length < MAX_BODY_LINE_BYTES ? length : MAX_BODY_LINE_BYTES;
    const char *newline = window ? memchr(data, '\n', window) : NULL;
    if (!newline)
        return length < MAX_BODY_LINE_BYTES ? NULL : "a line of its chunked body is longer than 8 KiB";
    *line = http_span(data, newline + 1);
    return http_line_end(data, newline + 1) ? NULL : malformed;
}

static uint64_t hex_value(char digit) {
    return (uint64_t)(digit <= '9' ? digit - '0' : tolower((unsigned char)digit) - 'a' + 10);
}

/* `line` ends in CRLF. Chunk extensions are skipped. */
static bool parse_chunk_size(const char *line, bool padded, uint64_t *size) {
    const char *at = line;
    for (*size = 0; isxdigit((unsigned char)*at); at++) *size = *size << 4 | hex_value(*at);
    if (at == line || at - line > MAX_SIZE_DIGITS) return false;
    const char *next = at + strspn(at, " \t");
    return *next == ';' || (*next == '\r' && (padded || next == at));
}

/* Some servers merge trailers into the head, where a Host would get past the check of the request. */
static bool is_valid_trailer(struct bytes line) {
    struct http_field field;
    return http_take_field(&line, &field) && !http_is(field.name, "host");
}

static bool step_over_line(struct http_body *body, struct bytes line, uint64_t *chunk_size) {
    bool empty = line.length == CRLF_BYTES;
    switch (body->next) {
    case BODY_CHUNK_SIZE:
        if (!parse_chunk_size(line.data, body->padded_sizes, chunk_size)) return false;
        body->next = *chunk_size ? BODY_CHUNK_CRLF : BODY_TRAILER;
        return true;
    case BODY_CHUNK_CRLF:
        if (empty) body->next = BODY_CHUNK_SIZE;
        return empty;
    case BODY_TRAILER:
        if (empty) body->next = BODY_END;
        return empty || is_valid_trailer(line);
    case BODY_CONTENT:
    case BODY_END: break;
    }
    return false;
}

const char *http_body_step(struct http_body *body, const char *data, size_t length, uint64_t *size) {
    struct bytes line = {0};
    uint64_t chunk_size = 0;
    *size = 0;
    if (body->next == BODY_CONTENT) {
        *size = body->content_length;
        body->next = BODY_END;
        return NULL;
    }
    const char *problem = find_line(data, length, &line);
    if (problem || !line.length) return problem;
    if (!step_over_line(body, line, &chunk_size)) return malformed;
    *size = line.length + chunk_size;
    return NULL;
}
