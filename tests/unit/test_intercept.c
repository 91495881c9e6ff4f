/* What each side of an intercepted HTTP/1 connection gets, wherever the other's bytes are cut. */
#include "netns/proxy/http/framing.h"
#include "tests/support/memory_session.h"
#include "tests/unit/support.h"

#define ZLIB_CONST
#include <zlib.h>

#define HOST " HTTP/1.1\r\nHost: svc.test\r\n"
#define GET "GET /" HOST "\r\n"
#define GET_GZIP "GET /" HOST "Accept-Encoding: gzip\r\n\r\n"
#define HEAD "HEAD /" HOST "\r\n"
#define UPGRADE "GET /" HOST "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED OK "Transfer-Encoding: chunked\r\n\r\n"
#define SWITCHED "HTTP/1.1 101 \r\nUpgrade: websocket\r\n\r\n"
#define GRPC OK "Content-Type: application/grpc-web\r\nContent-Length: 99\r\n\r\n"
#define MASKED "************"
#define BYTES(literal)                                                                                       \
    { literal, sizeof(literal) - 1 }

static struct bytes bytes_of(const char *text) { return (struct bytes){text, strlen(text)}; }

static struct memory_session *asked(const char *request) {
    struct memory_session *memory = memory_session_open(network_with_secret(), &http1_protocol);
    memory_session_receive(memory, &memory->session.client, bytes_of(request));
    return memory;
}

/* The first `cut` bytes come at once, and the rest in pieces. The session is closed. */
static struct memory_session *answered(const char *request, struct bytes reply, size_t cut, size_t piece) {
    struct memory_session *memory = asked(request);
    for (size_t at = 0, size = cut; at < reply.length; at += size, size = piece) {
        if (size > reply.length - at) size = reply.length - at;
        memory_session_receive(memory, &memory->session.server,
                               (struct bytes){(const char *)reply.data + at, size});
    }
    memory_session_close(memory);
    return memory;
}

/* What the client got, without the framing of chunks, whose sizes depend on the cuts. */
static const char *unchunked(const struct memory_session *memory) {
    const char *all = buffer_text(&memory->at_client), *coding = strcasestr(all, "chunked\r\n"),
               *at = coding ? strstr(coding, "\r\n\r\n") + 4 : all + strlen(all);
    struct buffer out = {0};
    buffer_add(&out, all, (size_t)(at - all));
    for (size_t size = 0; *at && (size = strtoul(at, NULL, 16)); at += size + CRLF_BYTES) {
        at = strchr(at, '\n') + 1;
        buffer_add(&out, at, size);
    }
    return text_format("%s%s", buffer_text(&out), at);
}

static const struct row {
    const char *request, *reply;
    const char *result; /* NULL if it is the reply */
} whole[] = {
    {GET, OK "Content-Length: 0\r\n\r\n", NULL},
    {GET, OK "content-length:\t3\t\r\n\r\n\r\n\n", NULL},
    {GET, OK "Content-Length: 1\r\nContent-Length: 1\r\n\r\na", NULL},
    {GET, "\r\nHTTP/1.1 999\nA: b\n c\nContent-Length: 1\n\na",
     "HTTP/1.1 999\r\nA: b c\r\nContent-Length: 1\r\n\r\na"},
    {GET, CHUNKED "A;x=y\r\n0\r\n\r\n56789\r\n1  \r\na\r\n0\r\nT: v\r\n\r\n",
     CHUNKED "0\r\n\r\n56789a0\r\nT: v\r\n\r\n"},
    {GET, "HTTP/1.1 100 \r\n\r\nHTTP/1.1 103 \r\nContent-Length: 9\r\n\r\n" CHUNKED "0\r\n\r\n", NULL},
    {GET, "HTTP/1.1 204 \r\nContent-Length: 3\r\n\r\n", NULL},
    {GET, "HTTP/1.1 304 \r\nTransfer-Encoding: chunked\r\n\r\n", NULL},
    {HEAD, OK "Content-Length: 3\r\n\r\n", NULL},
    {HEAD, CHUNKED, NULL},
    {UPGRADE, OK "Upgrade: a\r\nConnection: upgrade\r\nContent-Length: 1\r\n\r\na", NULL},

    {GET, "HTTP/1.1 401 " TEST_SECRET "\r\nA: " TEST_SECRET "\r\nContent-Length: 0\r\n\r\n",
     "HTTP/1.1 401 " MASKED "\r\nA: " MASKED "\r\nContent-Length: 0\r\n\r\n"},
    {GET, "HTTP/1.1 103 \r\nLink: " TEST_SECRET "\r\n\r\n" OK "Content-Length: 0\r\n\r\n",
     "HTTP/1.1 103 \r\nLink: " MASKED "\r\n\r\n" OK "Content-Length: 0\r\n\r\n"},
    {GET, OK "Content-Length: 23\r\n\r\ndummy-" TEST_SECRET "dummy",
     OK "Content-Length: 23\r\n\r\ndummy-" MASKED "dummy"},
    {GET, CHUNKED "5\r\ndummy\r\n7;" TEST_SECRET "\r\n-secret\r\n0\r\nT: " TEST_SECRET "\r\n\r\n",
     CHUNKED MASKED "0\r\nT: " MASKED "\r\n\r\n"},
    /* me:dummy-secret */
    {GET, OK "Content-Length: 20\r\n\r\nbWU6ZHVtbXktc2VjcmV0",
     OK "Content-Length: 20\r\n\r\nbWU6****************"},
};

static void a_reply_is_the_same_wherever_it_is_cut(void **state) {
    (void)state;
    for (const struct row *row = whole; row < whole + COUNT(whole); row++, arena_free(NULL))
        for (size_t cut = 0; cut <= strlen(row->reply); cut++)
            for (size_t piece = 1; piece < 1000; piece *= 100)
                assert_string_equal(unchunked(answered(row->request, bytes_of(row->reply), cut, piece)),
                                    row->result ? row->result : row->reply);
}

static void the_next_request_waits_for_the_last_byte_of_a_reply(void **state) {
    (void)state;
    for (const struct row *row = whole; row < whole + COUNT(whole); row++, arena_free(NULL))
        for (size_t length = 0; length <= strlen(row->reply); length++) {
            const char *two = text_format("%sGET /next" HOST "\r\n", row->request);
            const struct memory_session *memory = answered(two, (struct bytes){row->reply, length}, 0, 7);
            assert_int_equal(strstr(memory->at_server.data, "/next") != NULL, length == strlen(row->reply));
        }
}

static void a_reply_that_cannot_be_read_is_recorded_and_never_passed_off_as_whole(void **state) {
    static const char *const replies[] = {
        "HTTP/1.1 101 \r\n\r\n",
        "HTTP/2.0 200 OK\r\n\r\n",
        "HTTP/1.1 099 \r\n\r\n",
        "HTTP/1.1 2000\r\n\r\n",
        "HTTP/1.1 20\r\n\r\n",
        OK "A: b\rContent-Length: 0\r\n\r\n",
        OK "Content-Length : 0\r\n\r\n",
        OK "Content-Length: +0\r\n\r\n",
        OK "Content-Length: 0\r\nContent-Length: 1\r\n\r\n",
        OK "Content-Length: 18446744073709551616\r\n\r\n",
        OK "Content-Encoding: br\r\nContent-Length: 1\r\n\r\na",
        OK "Content-Encoding: gzip, gzip\r\nContent-Length: 1\r\n\r\na",
        OK "Content-Encoding: gzip\r\nContent-Length: 4\r\n\r\n\x1f\x8b\xff\xff",
        OK "Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\n\x1f\x8b",
        GRPC "\x01\x01\x01\x01\x01\xff\xff",
        CHUNKED "\r\n",
        CHUNKED "1 1\r\n",
        CHUNKED "1\r\nab\r\n",
        CHUNKED "10000000000000000\r\n",
        CHUNKED "0\r\nno colon\r\n",
    };
    (void)state;
    for (size_t i = 0; i < COUNT(replies); i++) {
        const struct memory_session *memory = answered(GET_GZIP, bytes_of(replies[i]), 0, 1);
        if (memory->last_problem.verdict != VERDICT_FAILED ||
            !(memory->session.has_failed || text_after(memory->at_client.data, "HTTP/1.1 502 ")))
            fail_msg("passed: %s", replies[i]);
    }
}

/* `before`, then zeros, then `after`: `size` bytes in all. */
static const char *padded(const char *before, const char *after, size_t size) {
    return text_format("%s%0*d%s", before, (int)(size - strlen(before) - strlen(after)), 0, after);
}

static void the_limits_on_a_reply_hold_to_the_byte(void **state) {
    (void)state;
    for (size_t over = 0; over <= 1; over++) {
        const char *const replies[] = {
            padded(OK "A: ", "\r\nContent-Length: 0\r\n\r\n", MAX_REPLY_HEAD_BYTES + over),
            text_format(CHUNKED "%s\r\n", padded("0;", "\r\n", MAX_BODY_LINE_BYTES + over))};
        for (size_t i = 0; i < COUNT(replies); i++)
            for (size_t piece = 100; piece <= 1000000; piece *= 100)
                assert_int_equal(answered(GET, bytes_of(replies[i]), 0, piece)->last_problem.count, over);
    }
}

enum { AS_GZIP = MAX_WBITS + 16, AS_ZLIB = MAX_WBITS, AS_RAW_DEFLATE = -MAX_WBITS };

static struct bytes compressed_reply(const char *text, int format) {
    struct buffer reply = {0};
    size_t room = compressBound(strlen(text)) + 32;
    uint8_t *body = arena_alloc(room, 1);
    z_stream stream = {(const Bytef *)text, (uInt)strlen(text), .next_out = body, .avail_out = (uInt)room};
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, format, 8, Z_DEFAULT_STRATEGY), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    buffer_printf(&reply, OK "Content-Encoding: %s\r\nContent-Length: %lu\r\n\r\n",
                  format == AS_GZIP ? "gzip" : "deflate", stream.total_out);
    buffer_add(&reply, body, stream.total_out);
    deflateEnd(&stream);
    return (struct bytes){reply.data, reply.length};
}

static void a_compressed_secret_is_masked_whether_or_not_compression_was_asked_for(void **state) {
    static const int formats[] = {AS_GZIP, AS_ZLIB, AS_RAW_DEFLATE};
    (void)state;
    for (size_t i = 0; i < COUNT(formats); i++) {
        const struct bytes reply = compressed_reply("<" TEST_SECRET ">", formats[i]);
        for (size_t cut = 0; cut <= reply.length; cut++)
            assert_string_equal(unchunked(answered(cut % 2 ? GET : GET_GZIP, reply, cut, 1)),
                                CHUNKED "<" MASKED ">0\r\n\r\n");
    }
}

/* Stores label a .tar.gz so, and its checksum is of the compressed bytes. */
static void compression_that_was_not_asked_for_stays_if_it_hides_no_secret(void **state) {
    (void)state;
    const struct bytes reply = compressed_reply(padded("dummy-", "dummy-", 1 << 20), AS_GZIP);
    const struct memory_session *memory = answered(GET, reply, 0, 100);
    assert_int_equal(memory->at_client.length, reply.length);
    assert_memory_equal(memory->at_client.data, reply.data, reply.length);
}

static size_t bytes_passed(const char *text, bool is_dialogue) {
    struct masker masker = {.is_dialogue = is_dialogue};
    struct buf out = {0};
    assert_true(masker_add(&masker, (struct bytes){text, strlen(text)}, &out));
    const size_t length = out.length;
    buf_clear(&out);
    buf_clear(&masker.held);
    return length;
}

static void what_waits_does_not_tell_a_right_guess_from_a_wrong_one(void **state) {
    (void)state;
    mask_add_secret(TEST_SECRET);
    for (int known = 0; known < (int)strlen(TEST_SECRET) - 1; known++)
        assert_int_equal(bytes_passed(text_format("a: %.*s", known + 1, TEST_SECRET), false),
                         bytes_passed(text_format("a: %.*sQ", known, TEST_SECRET), false));
    assert_int_equal(bytes_passed("{\"a\":1}", false), strlen("{\"a\":1}"));
    assert_int_equal(bytes_passed("$ echo", true), strlen("$ echo"));
}

static void a_message_is_masked_and_sent_on_at_its_end(void **state) {
    static const struct {
        const char *request;
        struct bytes reply, ending;
    } rows[] = {
        {UPGRADE, BYTES(SWITCHED "\x81\x11" TEST_SECRET "dummy"), BYTES("\x81\x11" MASKED "dummy")},
        {UPGRADE, BYTES(SWITCHED "\x88\x0e\x03\xe8" TEST_SECRET), BYTES("\x88\x0e\x03\xe8" MASKED)},
        {UPGRADE,
         BYTES(SWITCHED "\x01\x05"
                        "dummy\x89\x00\x80\x07-secret"),
         BYTES("\x89\x00\x81\x0c" MASKED)},
        {GET, BYTES(GRPC "\0\0\0\0\x11" TEST_SECRET "dummy"), BYTES("\0\0\0\0\x11" MASKED "dummy\r\n")},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct buffer *got = &answered(rows[i].request, rows[i].reply, 0, SIZE_MAX)->at_client;
        assert_memory_equal(got->data + got->length - rows[i].ending.length, rows[i].ending.data,
                            rows[i].ending.length);
        for (size_t cut = 0; cut < rows[i].reply.length; cut++) {
            got = &answered(rows[i].request, rows[i].reply, cut, 1)->at_client;
            assert_null(memmem(got->data, got->length, "secret", strlen("secret")));
        }
    }
}

static void a_request_offers_only_codings_in_which_a_secret_can_be_found(void **state) {
    static const char *const rows[][2] = {
        {"Accept-Encoding: zstd, br, gzip;q=0.5, *\r\n", "Accept-Encoding: gzip;q=0.5\r\n"},
        {"Accept-Encoding: br\r\nTE: gzip\r\n", "Accept-Encoding: identity\r\n"},
        {"Accept-Encoding: gzip\r\nRange: bytes=1-\r\n", "Accept-Encoding: identity\r\nRange: bytes=1-\r\n"},
        {"Sec-WebSocket-Extensions: permessage-deflate\r\nTE: trailers\r\n", "TE: trailers\r\n"},
        {"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n", ""},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(rows); i++)
        assert_string_equal(
            answered(text_format("GET /" HOST "%s\r\n", rows[i][0]), bytes_of(""), 0, 1)->at_server.data,
            text_format("GET /" HOST "%s\r\n", rows[i][1]));
}

static struct memory_session *asked_under(const char *rule, const char *request) {
    struct network_spec network = {0};
    network_add_rule(&network, 0, rule);
    struct memory_session *memory = memory_session_open(network, &http1_protocol);
    memory_session_receive(memory, &memory->session.client, bytes_of(request));
    memory_session_close(memory);
    return memory;
}

static void a_get_with_a_body_needs_a_rule_for_post(void **state) {
    static const char *const with_body[] = {"GET /" HOST "Content-Length: 5\r\n\r\nPUT /",
                                            "HEAD /" HOST
                                            "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"};
    (void)state;
    for (size_t i = 0; i < COUNT(with_body); i++) {
        const struct memory_session *refused = asked_under("GET /**", with_body[i]);
        assert_int_equal(refused->at_server.length, 0);
        assert_non_null(text_after(refused->at_client.data, "HTTP/1.1 403 "));
        assert_string_equal(asked_under("GET,POST /**", with_body[i])->at_server.data, with_body[i]);
    }
    const char *empty = "GET /" HOST "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n";
    assert_string_equal(asked_under("GET /**", empty)->at_server.data, empty);
}

static void a_push_in_chunks_of_one_byte_is_read_to_its_last_command(void **state) {
    (void)state;
    for (int strays = 0; strays <= 1; strays++) {
        struct buffer body = {0}, request = {0};
        for (int left = 8000; left--;)
            buffer_printf(&body, "0062%040d %040d refs/heads/%c", 0, 1, !left && strays ? 'b' : 'a');
        buffer_printf(&body, "0000");
        buffer_printf(&request, "POST /r/git-receive-pack" HOST "Transfer-Encoding: chunked\r\n\r\n");
        for (size_t i = 0; i < body.length; i++) buffer_printf(&request, "1\r\n%c\r\n", body.data[i]);
        buffer_printf(&request, "0\r\n\r\n");
        assert_int_equal(asked_under("git /r a", request.data)->at_server.length < body.length, strays);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reply_is_the_same_wherever_it_is_cut),
        cmocka_unit_test(the_next_request_waits_for_the_last_byte_of_a_reply),
        cmocka_unit_test(a_reply_that_cannot_be_read_is_recorded_and_never_passed_off_as_whole),
        cmocka_unit_test(the_limits_on_a_reply_hold_to_the_byte),
        cmocka_unit_test(a_compressed_secret_is_masked_whether_or_not_compression_was_asked_for),
        cmocka_unit_test(compression_that_was_not_asked_for_stays_if_it_hides_no_secret),
        cmocka_unit_test(what_waits_does_not_tell_a_right_guess_from_a_wrong_one),
        cmocka_unit_test(a_message_is_masked_and_sent_on_at_its_end),
        cmocka_unit_test(a_get_with_a_body_needs_a_rule_for_post),
        cmocka_unit_test(a_push_in_chunks_of_one_byte_is_read_to_its_last_command),
        cmocka_unit_test(a_request_offers_only_codings_in_which_a_secret_can_be_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
