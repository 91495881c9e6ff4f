/* The framing of HTTP/1 requests and replies, and the head that is forwarded. */
#include "netns/proxy/http/forward.h"
#include "netns/proxy/http/framing.h"
#include "netns/proxy/http/replies.h"
#include "tests/unit/support.h"

#define POST "POST / HTTP/1.1\r\nHost: a.test\r\n"
#define GET "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"
#define HEAD "HEAD / HTTP/1.1\r\nHost: a.test\r\n\r\n"
#define CONNECT "CONNECT a.test:1 HTTP/1.1\r\n"
#define UPGRADE POST "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED OK "Transfer-Encoding: chunked\r\n\r\n"

static struct http_request parsed(const char *head) {
    struct http_request request;
    const char *problem = http_parse_request(head, strlen(head), &(size_t){0}, &request);
    if (problem) fail_msg("%s: %s", problem, head);
    assert_int_equal(request.length, strlen(head));
    return request;
}

static void a_request_with_doubtful_framing_is_rejected(void **state) {
    static const char *const heads[] = {
        "GET / http/1.1\r\nHost: a.test\r\n\r\n",
        "GET / HTTp/1.0\r\n\r\n",
        POST "Content-Length: \r\n\r\n",
        POST "Content-Length: -1\r\n\r\n",
        POST "Content-Length: 0x1\r\n\r\n",
        POST "Content-Length: 3,3\r\n\r\n",
        POST "Content-Length: 3 3\r\n\r\n",
        POST "Content-Length: 3\t\r\n\r\n",
        POST "Content-Length: 3\t \r\n\r\n",
        POST "Content-Length: 3\xff\r\n\r\n",
        POST "Content-Length: 9223372036854775808\r\n\r\n",
        POST "Content-Length: 18446744073709551619\r\n\r\n",
        POST "Content-Length: 3\r\ncontent-length: 3\r\n\r\n",
        POST "Transfer-Encoding: \r\n\r\n",
        POST "Transfer-Encoding: chunked\t\r\n\r\n",
        POST "Transfer-Encoding: chunked \t\r\n\r\n",
        POST "Transfer-Encoding: chunked,\r\n\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n\r\n",
        POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n",
        POST "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n",
        POST "Transfer-Encodingx: a\r\nContent-Length: 3\r\n\r\n",
        POST "A: \x7f\r\n\r\n",
        CONNECT "Content-Length: 1\r\n\r\n",
        CONNECT "Transfer-Encoding: chunked\r\n\r\n",
    };
    (void)state;
    for (size_t i = 0; i < COUNT(heads); i++)
        if (!http_parse_request(heads[i], strlen(heads[i]), &(size_t){0}, &(struct http_request){0}))
            fail_msg("accepted: %s", heads[i]);
}

static void a_request_says_how_long_its_body_is(void **state) {
    (void)state;
    assert_int_equal(parsed(POST "Content-Lengthx: 3\r\n\r\n").content_length, 0);
    assert_int_equal(parsed(CONNECT "Content-Length: 0\r\n\r\n").content_length, 0);
    assert_int_equal(parsed(POST "content-length:\t000000000000000000000003 \r\n\r\n").content_length, 3);
    assert_int_equal(parsed(POST "Content-Length: 9223372036854775807\r\n\r\n").content_length, INT64_MAX);
    assert_true(parsed(POST "Transfer-Encoding:\tChunked  \r\n\r\n").chunked);
    assert_false(parsed(POST "Transfer-Encodin: chunked\r\n\r\n").chunked);
}

static void an_upgrade_needs_both_fields(void **state) {
    (void)state;
    assert_true(parsed(UPGRADE).upgrade);
    assert_true(parsed(POST "Upgrade: a\r\nConnection: keep-alive,, Upgrade\t\r\n\r\n").upgrade);
    assert_true(parsed(POST "Upgrade: a\r\nProxy-Connection: upgrade,close\r\n\r\n").upgrade);
    assert_false(parsed(POST "Upgrade: a\r\n\r\n").upgrade);
    assert_false(parsed(POST "Upgrade: \r\nConnection: upgrade\r\n\r\n").upgrade);
    assert_false(parsed(POST "Upgrade: a\r\nConnection: x upgrade, upgradex\r\n\r\n").upgrade);
    assert_false(parsed(POST "Upgrade-Insecure-Requests: 1\r\nConnection: upgrade\r\n\r\n").upgrade);
}

static const char *forwarded(const char *head, bool absolute) {
    const struct http_request request = parsed(head);
    struct buf out = {0};
    assert_true(
        http_forward_request(&request, &(struct endpoint){"a.test", .port = 81}, absolute, NULL, NULL, &out));
    const char *text = text_slice(out.data, out.length);
    buf_clear(&out);
    return text;
}

static void a_forwarded_head_loses_what_was_meant_for_the_proxy(void **state) {
    static const char head[] =
        "GET http://a.test:81?q HTTP/1.0\r\nProxy-Authorization: x\r\nUpgrade: y\r\n\r\n";
    static const char options[] = "OPTIONS * HTTP/1.1\r\nHost: a.test\r\n\r\n";
    (void)state;
    assert_string_equal(forwarded(head, false), "GET /?q HTTP/1.0\r\nHost: a.test:81\r\nUpgrade: y\r\n\r\n");
    assert_string_equal(forwarded(head, true), "GET http://a.test:81/?q HTTP/1.0\r\nHost: a.test:81\r\n\r\n");
    assert_string_equal(forwarded(options, false), options);
    assert_string_equal(forwarded(options, true),
                        "OPTIONS http://a.test:81 HTTP/1.1\r\nHost: a.test\r\n\r\n");
}

/* Gives the first `cut` bytes at once, and the rest in pieces. Each piece has an allocation of its own size,
 * so that a sanitizer sees a read past its end. */
static enum reply_state state_after(const char *head, const char *reply, size_t cut, size_t piece) {
    ARENA_SCOPE;
    const struct http_request request = parsed(head);
    struct http_replies *replies = http_replies_create();
    http_replies_expect(replies, &request);
    for (size_t at = 0, size = cut, length = strlen(reply); at < length; at += size, size = piece) {
        if (size > length - at) size = length - at;
        http_replies_follow(replies, memcpy(arena_alloc(size, 1), reply + at, size), size);
    }
    enum reply_state result = http_replies_state(replies);
    http_replies_free(replies);
    return result;
}

static const struct exchange {
    const char *request, *reply;
    enum reply_state state;
} exchanges[] = {
    {GET, OK "Content-Length: 0\r\n\r\n", REPLY_COMPLETE},
    {GET, OK "content-length:\t3\t\r\n\r\n\r\n\n", REPLY_COMPLETE},
    {GET, "\r\nHTTP/1.0 999\r\nContent-Length: 1\r\n\r\na", REPLY_COMPLETE},
    {GET, CHUNKED "A;x=y\r\n0\r\n\r\n56789\r\n1  \r\na\r\n0\r\nT: v\r\n\r\n", REPLY_COMPLETE},
    {GET, OK "Transfer-Encoding: gzip\r\nTransfer-Encoding: x, Chunked,\r\n\r\n0\r\n\r\n", REPLY_COMPLETE},
    {GET, "HTTP/1.1 100 \r\n\r\nHTTP/1.1 103 \r\nContent-Length: 9\r\n\r\n" CHUNKED "0\r\n\r\n",
     REPLY_COMPLETE},
    {GET, "HTTP/1.1 204 \r\nContent-Length: 3\r\n\r\n", REPLY_COMPLETE},
    {GET, "HTTP/1.1 304 \r\nTransfer-Encoding: chunked\r\n\r\n", REPLY_COMPLETE},
    {HEAD, OK "Content-Length: 3\r\n\r\n", REPLY_COMPLETE},
    {HEAD, CHUNKED, REPLY_COMPLETE},
    {UPGRADE, OK "Upgrade: a\r\nConnection: upgrade\r\nContent-Length: 1\r\n\r\na", REPLY_COMPLETE},
    {CONNECT "\r\n", "HTTP/1.1 403 \r\nContent-Length: 1\r\n\r\na", REPLY_COMPLETE},

    {GET, "HTTP/1.1 100 Continue\r\n\r\n", REPLY_DUE},
    {GET, OK "\r\n" OK "Content-Length: 0\r\n\r\n", REPLY_DUE},
    {GET, OK "Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n", REPLY_DUE},
    {GET, OK "Content-Length: 9223372036854775807\r\n\r\nabc", REPLY_DUE},
    {"head / HTTP/1.0\r\n\r\n", OK "Content-Length: 3\r\n\r\n", REPLY_DUE},

    {UPGRADE, "HTTP/1.1 100 \r\n\r\nHTTP/1.1 101 \r\n\r\n\x81\x80mask\n", REPLY_SWITCHED},
    {CONNECT "\r\n", OK "Content-Length: 1\r\n\r\nabc", REPLY_SWITCHED},

    {GET, "HTTP/1.1 101 \r\n\r\n", REPLY_GARBLED},
    {GET, "HTTP/2.0 200 OK\r\n", REPLY_GARBLED},
    {GET, "HTTP/1.1 099 \r\n", REPLY_GARBLED},
    {GET, "HTTP/1.1 2000\r\n", REPLY_GARBLED},
    {GET, "HTTP/1.1 20\r\n", REPLY_GARBLED},
    {GET, "HTTP/1.1 200 OK\n", REPLY_GARBLED},
    {GET, OK "\n", REPLY_GARBLED},
    {GET, OK "A: b\r\n folded\r\n", REPLY_GARBLED},
    {GET, OK "A: b\rContent-Length: 0\r\n", REPLY_GARBLED},
    {GET, OK "Content-Length : 0\r\n", REPLY_GARBLED},
    {GET, OK "Content-Length: +0\r\n\r\n", REPLY_GARBLED},
    {GET, OK "Content-Length: 0, 0\r\n\r\n", REPLY_GARBLED},
    {GET, OK "Content-Length: 0\r\nContent-Length: 0\r\n\r\n", REPLY_GARBLED},
    {GET, OK "Content-Length: 18446744073709551616\r\n\r\n", REPLY_GARBLED},
    {GET, OK "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n", REPLY_GARBLED},
    {GET, "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", REPLY_GARBLED},
    {GET, CHUNKED "\r\n", REPLY_GARBLED},
    {GET, CHUNKED "1 1\r\n", REPLY_GARBLED},
    {GET, CHUNKED "1\r\nab\r\n", REPLY_GARBLED},
    {GET, CHUNKED "10000000000000000\r\n", REPLY_GARBLED},
    {GET, CHUNKED "0\r\nno colon\r\n", REPLY_GARBLED},
};

static void a_reply_ends_in_the_same_place_wherever_it_is_cut(void **state) {
    (void)state;
    for (const struct exchange *row = exchanges; row < exchanges + COUNT(exchanges); row++)
        for (size_t cut = 0; cut <= strlen(row->reply); cut++)
            if (state_after(row->request, row->reply, cut, 1) != row->state ||
                state_after(row->request, row->reply, cut, SIZE_MAX) != row->state)
                fail_msg("cut at %zu: %s", cut, row->reply);
}

static void a_reply_is_complete_only_at_its_last_byte(void **state) {
    (void)state;
    for (const struct exchange *row = exchanges; row < exchanges + COUNT(exchanges); row++) {
        if (row->state != REPLY_COMPLETE) continue;
        for (size_t length = 0; length < strlen(row->reply); length++)
            assert_int_equal(state_after(row->request, text_slice(row->reply, length), 0, 7), REPLY_DUE);
        assert_int_equal(state_after(row->request, text_format("%sH", row->reply), 0, 7), REPLY_GARBLED);
    }
}

static void one_reply_leaves_nothing_behind_for_the_next(void **state) {
    struct http_replies *replies = http_replies_create();
    (void)state;
    random_seed(1);
    for (int round = 0; round < 1000; round++) {
        const struct exchange *row = &exchanges[random_below(COUNT(exchanges))];
        if (row->state != REPLY_COMPLETE) continue;
        const struct http_request request = parsed(row->request);
        http_replies_expect(replies, &request);
        http_replies_follow(replies, row->reply, strlen(row->reply));
        assert_int_equal(http_replies_state(replies), REPLY_COMPLETE);
    }
    http_replies_free(replies);
}

/* `before`, then zeros, then `after`: `size` bytes in all. */
static const char *padded(const char *before, const char *after, size_t size) {
    return text_format("%s%0*d%s", before, (int)(size - strlen(before) - strlen(after)), 0, after);
}

static void the_limits_on_a_reply_hold_to_the_byte(void **state) {
    (void)state;
    for (size_t over = 0; over <= 1; over++) {
        const char *head = padded(OK "A: ", "\r\nContent-Length: 0\r\n\r\n", MAX_REPLY_HEAD_BYTES + over);
        const char *body = text_format(CHUNKED "%s\r\n", padded("0;", "\r\n", MAX_BODY_LINE_BYTES + over));
        for (size_t piece = 100; piece <= 1000000; piece *= 100) {
            assert_int_equal(state_after(GET, head, 0, piece), over ? REPLY_GARBLED : REPLY_COMPLETE);
            assert_int_equal(state_after(GET, body, 0, piece), over ? REPLY_GARBLED : REPLY_COMPLETE);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_with_doubtful_framing_is_rejected),
        cmocka_unit_test(a_request_says_how_long_its_body_is),
        cmocka_unit_test(an_upgrade_needs_both_fields),
        cmocka_unit_test(a_forwarded_head_loses_what_was_meant_for_the_proxy),
        cmocka_unit_test(a_reply_ends_in_the_same_place_wherever_it_is_cut),
        cmocka_unit_test(a_reply_is_complete_only_at_its_last_byte),
        cmocka_unit_test(one_reply_leaves_nothing_behind_for_the_next),
        cmocka_unit_test(the_limits_on_a_reply_hold_to_the_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
