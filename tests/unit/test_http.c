/* The framing of HTTP/1 requests, and the head that is forwarded. */
#include "netns/proxy/http/forward.h"
#include "netns/proxy/http/framing.h"
#include "tests/unit/support.h"

#define POST "POST / HTTP/1.1\r\nHost: a.test\r\n"
#define CONNECT "CONNECT a.test:1 HTTP/1.1\r\n"
#define UPGRADE POST "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n"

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
        POST "Transfer-Encoding: chunked, gzip\r\n\r\n",
        POST "Transfer-Encoding: chunked, chunked\r\n\r\n",
        POST "Transfer-Encoding: gzip\r\n\r\n",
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
    assert_true(parsed(POST "Transfer-Encoding: gzip, chunked\r\n\r\n").chunked);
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
        http_forward_head(&request, &(struct endpoint){"a.test", .port = 81}, absolute, NULL, NULL, &out));
    const char *text = text_format("%.*s\r\n", (int)out.length, out.data);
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_with_doubtful_framing_is_rejected),
        cmocka_unit_test(a_request_says_how_long_its_body_is),
        cmocka_unit_test(an_upgrade_needs_both_fields),
        cmocka_unit_test(a_forwarded_head_loses_what_was_meant_for_the_proxy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
