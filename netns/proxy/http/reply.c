#include "netns/proxy/http/reply.h"

#include "netns/proxy/http/framing.h"

#include <ctype.h>

static const char malformed[] = "its reply is malformed";

static struct bytes line_before(const char *start, const char *newline) {
    return http_span(start, newline > start && newline[-1] == '\r' ? newline - 1 : newline);
}

/* RFC 9112 lets a recipient take a bare LF for the end of a line, and has a proxy unfold a reply's fields. */
static bool copy_lines(const char *at, const char *end, struct buf *head) {
    for (const char *newline; at < end && (newline = memchr(at, '\n', (size_t)(end - at)));
         at = newline + 1) {
        const struct bytes line = line_before(at, newline);
        if (head->length && isblank((unsigned char)*at)) head->length -= CRLF_BYTES;
        if (line.length && (!buf_add(head, line.data, line.length) || !buf_add(head, "\r\n", CRLF_BYTES)))
            return false;
    }
    return true;
}

const char *http_take_reply_head(struct buf *input, size_t *searched, struct buf *head) {
    while (!*searched && input->length && (*input->data == '\r' || *input->data == '\n'))
        buf_consume(input, 1);
    if (!input->length) return NULL;
    const char *limit =
        input->data + (input->length < MAX_REPLY_HEAD_BYTES ? input->length : MAX_REPLY_HEAD_BYTES);
    for (const char *at = input->data + *searched, *newline;
         (newline = memchr(at, '\n', (size_t)(limit - at))); at = newline + 1) {
        *searched = (size_t)(newline + 1 - input->data);
        if (line_before(at, newline).length) continue;
        if (!copy_lines(input->data, at, head)) return BUFFERS_FULL;
        buf_consume(input, *searched);
        *searched = 0;
        return NULL;
    }
    return input->length < MAX_REPLY_HEAD_BYTES ? NULL : "the head of its reply is larger than 80 KiB";
}

/* The space after the status code is optional, since servers omit it with the reason phrase. */
static bool read_status_line(struct bytes head, struct http_reply *out) {
    static const char pattern[] = "HTTP/1.# ###"; /* '#' is a digit */
    enum { MINOR_AT = 7, STATUS_AT = 9, PATTERN_BYTES = sizeof pattern - 1 };
    const char *text = head.data, *end = head.length ? http_line_end(text, text + head.length) : NULL;
    if (!end || end - text < PATTERN_BYTES) return false;
    for (size_t i = 0; i < PATTERN_BYTES; i++)
        if (pattern[i] == '#' ? !isdigit((unsigned char)text[i]) : text[i] != pattern[i]) return false;
    if (text[STATUS_AT] == '0' || (text[PATTERN_BYTES] != ' ' && text[PATTERN_BYTES] != '\r')) return false;
    *out = (struct http_reply){(unsigned)strtoul(text + STATUS_AT, NULL, 10), text[MINOR_AT] == '0',
                               http_span(text, end + CRLF_BYTES),
                               .fields = http_span(end + CRLF_BYTES, text + head.length)};
    return true;
}

static bool read_length(struct bytes value, struct http_reply *out) {
    uint64_t length = 0;
    if (!http_parse_content_length(value, &length) || (out->has_length && length != out->content_length))
        return false;
    out->content_length = length;
    return out->has_length = true;
}

const char *http_parse_reply(struct bytes head, struct http_reply *out) {
    if (!read_status_line(head, out)) return malformed;
    for (struct bytes rest = out->fields; rest.length;) {
        struct http_field field;
        if (!http_take_field(&rest, &field)) return malformed;
        if (http_is(field.name, "content-length") && !read_length(field.value, out))
            return "the length of its reply is ambiguous";
        if (!http_is(field.name, "transfer-encoding")) continue;
        for (struct bytes coding; http_take_element(&field.value, &coding); out->has_codings = true) {
            out->has_other_codings |= out->chunked || !http_is(coding, "chunked");
            out->chunked = http_is(coding, "chunked");
        }
    }
    return NULL;
}
