#include "netns/proxy/http/replies.h"

#include "netns/proxy/buf.h"
#include "netns/proxy/http/framing.h"

#include <ctype.h>

enum { SWITCHING_PROTOCOLS = 101, NO_CONTENT = 204, NOT_MODIFIED = 304 };
enum { CLASS_INFORMATIONAL = 1, CLASS_SUCCESSFUL = 2 };

/* What has been read of one head. */
struct head {
    size_t bytes;
    unsigned status; /* 0 until the status line has been read */
    bool http_1_0;
    bool has_length, bad_length;
    uint64_t content_length;
    bool has_coding, chunked; /* `chunked` is about the last coding */
};

struct http_replies {
    enum reply_state state;
    bool to_head, to_connect, to_upgrade; /* what the request was */
    enum { IN_HEAD, IN_BODY, IN_BODY_UNTIL_CLOSE } position;
    struct head head;
    struct http_body body;
    uint64_t content_left;   /* bytes to skip before the next line */
    struct buf partial_line; /* a line whose end has not arrived */
};

struct http_replies *http_replies_create(void) {
    return calloc(1, sizeof(struct http_replies));
}

void http_replies_free(struct http_replies *replies) {
    if (replies) buf_clear(&replies->partial_line);
    free(replies);
}

void http_replies_expect(struct http_replies *replies, const struct http_request *request) {
    buf_clear(&replies->partial_line);
    *replies = (struct http_replies){.state = REPLY_DUE,
                                     .to_head = http_is_exactly(request->method, "HEAD"),
                                     .to_connect = request->connect,
                                     .to_upgrade = request->upgrade};
}

enum reply_state http_replies_state(const struct http_replies *replies) { return replies->state; }

/* The space after the status code is optional, since servers omit it with the reason phrase. */
static bool read_status_line(struct head *head, struct bytes line) {
    static const char pattern[] = "HTTP/1.# ###"; /* '#' is a digit */
    enum { MINOR_AT = 7, STATUS_AT = 9, PATTERN_BYTES = sizeof pattern - 1 };
    const char *text = line.data;
    if (line.length < PATTERN_BYTES + CRLF_BYTES || !http_line_end(text, text + line.length)) return false;
    for (size_t i = 0; i < PATTERN_BYTES; i++)
        if (pattern[i] == '#' ? !isdigit((unsigned char)text[i]) : text[i] != pattern[i]) return false;
    if (text[STATUS_AT] == '0' || (text[PATTERN_BYTES] != ' ' && text[PATTERN_BYTES] != '\r')) return false;
    head->http_1_0 = text[MINOR_AT] == '0';
    head->status = (unsigned)strtoul(text + STATUS_AT, NULL, 10);
    return true;
}

static bool read_field(struct head *head, struct bytes line) {
    struct http_field field;
    if (!http_take_field(&line, &field)) return false;
    if (http_is(field.name, "content-length")) {
        if (head->has_length || !http_parse_content_length(field.value, &head->content_length))
            head->bad_length = true;
        head->has_length = true;
    } else if (http_is(field.name, "transfer-encoding")) {
        head->has_coding = true;
        for (struct bytes coding; http_take_element(&field.value, &coding);)
            head->chunked = http_is(coding, "chunked");
    }
    return true;
}

static bool step_body(struct http_replies *replies, struct bytes line) {
    uint64_t size = 0;
    if (http_body_step(&replies->body, line.data, line.length, &size)) return false;
    replies->content_left = size - line.length;
    return true;
}

static bool begin_body(struct http_replies *replies) {
    const struct head *head = &replies->head;
    if (head->bad_length || (head->has_coding && (head->has_length || head->http_1_0))) return false;
    if (!head->chunked && !head->has_length) {
        replies->position = IN_BODY_UNTIL_CLOSE;
        return true;
    }
    replies->position = IN_BODY;
    replies->body = http_body_start(head->chunked, head->content_length);
    replies->body.padded_sizes = true;
    return replies->body.next != BODY_CONTENT || step_body(replies, (struct bytes){0});
}

static bool end_head(struct http_replies *replies) {
    unsigned status = replies->head.status, class = status / 100;
    if (status == SWITCHING_PROTOCOLS)
        replies->state = replies->to_upgrade ? REPLY_SWITCHED : REPLY_GARBLED;
    else if (class == CLASS_INFORMATIONAL)
        replies->head = (struct head){0};
    else if (replies->to_connect && class == CLASS_SUCCESSFUL)
        replies->state = REPLY_SWITCHED;
    else if (replies->to_head || status == NO_CONTENT || status == NOT_MODIFIED)
        replies->state = REPLY_COMPLETE;
    else
        return begin_body(replies);
    return true;
}

/* `line` ends at its only LF. */
static bool read_line(struct http_replies *replies, struct bytes line) {
    struct head *head = &replies->head;
    if (replies->position == IN_BODY) return step_body(replies, line);
    bool empty = http_is_exactly(line, "\r\n");
    head->bytes += line.length;
    if (!head->status) return empty || read_status_line(head, line);
    return empty ? end_head(replies) : read_field(head, line);
}

/* Takes `piece`, which is the next part of a line and may be its last. */
static bool add_to_line(struct http_replies *replies, struct bytes piece, bool last) {
    struct buf *partial = &replies->partial_line;
    size_t limit =
        replies->position == IN_HEAD ? MAX_REPLY_HEAD_BYTES - replies->head.bytes : MAX_BODY_LINE_BYTES;
    if (piece.length > limit - partial->length) return false;
    if (last && !partial->length) return read_line(replies, piece);
    if (!buf_add(partial, piece.data, piece.length)) return false;
    if (!last) return true;
    bool valid = read_line(replies, (struct bytes){partial->data, partial->length});
    buf_clear(partial);
    return valid;
}

/* Returns how many bytes it used, which is at least one. */
static size_t step(struct http_replies *replies, const char *data, size_t length) {
    if (replies->position == IN_BODY_UNTIL_CLOSE) return length;
    if (replies->content_left) {
        size_t used = length < replies->content_left ? length : (size_t)replies->content_left;
        replies->content_left -= used;
        return used;
    }
    const char *newline = memchr(data, '\n', length);
    struct bytes piece = http_span(data, newline ? newline + 1 : data + length);
    if (!add_to_line(replies, piece, newline)) replies->state = REPLY_GARBLED;
    return piece.length;
}

static bool body_has_ended(const struct http_replies *replies) {
    return replies->position == IN_BODY && replies->body.next == BODY_END && !replies->content_left;
}

void http_replies_follow(struct http_replies *replies, const char *data, size_t length) {
    size_t used = 0;
    while (used < length && replies->state == REPLY_DUE) {
        used += step(replies, data + used, length - used);
        if (body_has_ended(replies)) replies->state = REPLY_COMPLETE;
    }
    /* A reply to no request shows that the server has seen a request that we have not. */
    if (used < length && replies->state == REPLY_COMPLETE) replies->state = REPLY_GARBLED;
}
