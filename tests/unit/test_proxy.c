/* The proxy's parsers and tables. */
#include "netns/addresses.h"
#include "netns/proxy/ceilings.h"
#include "netns/proxy/dns/fake_ip.h"
#include "netns/proxy/dns/message.h"
#include "netns/proxy/relay/decide.h"
#include "netns/proxy/relay/inspect.h"
#include "tests/unit/support.h"

#define BYTES(literal) ((struct bytes){literal, sizeof(literal) - 1})
#define HEAD "POST / HTTP/1.1\r\nHost: a.test\r\n"
#define CHUNKED HEAD "Transfer-Encoding: chunked\r\n\r\n"
#define NAME_EXTENSION                                                                                       \
    "\0\0\0\x0b\0\x09\0\0\x06"                                                                               \
    "A.test"
#define HELLO_START                                                                                          \
    "\x03\x03"                                                                                               \
    "0123456789abcdef0123456789abcdef"                                                                       \
    "\0\0\x02\x13\x01\x01\0"

/* Shows `input` a few bytes at a time, each time in a buffer that ends where they do. Returns the names that
 * were found, with "!" for malformed input. */
static const char *names_in(struct bytes input, size_t largest_step) {
    struct inspector inspector = {0};
    struct buffer names = {0};
    for (size_t done = 0, shown = 0; done < input.length;) {
        struct finding found;
        if (shown < done) shown = done;
        inspect(&inspector,
                memcpy(arena_alloc(shown - done, 1), (const char *)input.data + done, shown - done),
                shown - done, &found);
        if (found.kind == FOUND_MALFORMED) return text_format("%s!", buffer_text(&names));
        if (found.kind == FOUND_HELLO) buffer_printf(&names, "%s,", found.hello.name.name);
        if (found.kind == FOUND_REQUEST) buffer_printf(&names, "%s,", found.request.host.name);
        if (found.kind != FOUND_TOO_LITTLE && found.kind != FOUND_UNDECIDED) {
            done += found.length < input.length ? found.length : input.length;
            continue;
        }
        if (shown == input.length) break;
        shown += 1 + random_below(largest_step);
        if (shown > input.length) shown = input.length;
    }
    return buffer_text(&names);
}

static const struct {
    struct bytes input;
    const char *names;
} streams[] = {
#define STREAM(literal, names)                                                                               \
    { {literal, sizeof(literal) - 1}, names }
    STREAM("SSH-2.0-OpenSSH_9.2 Debian\r\nGET / HTTP/1.1\r\nHost: b.test\r\n\r\n", ""),
    STREAM("GET key\r\n", ""),
    STREAM("\0\0\0\x08\x04\xd2\x16\x2f", ""),
    STREAM("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", ""),
    STREAM("GET / HTTP/1.0\r\n\r\n", ","),
    STREAM("\r\n" HEAD "\r\n\r\nQUERY /\xc3\xa9 HTTP/1.1\r\nhOST:\tB.test:1 \r\n\r\n", "a.test,b.test,"),
    STREAM(HEAD "Content-Length: 3\r\n\r\nabc" HEAD "\r\n", "a.test,a.test,"),
    STREAM(CHUNKED "A;x\r\n0123456789\r\n0\r\nT: v\r\n\r\n" HEAD "\r\n", "a.test,a.test,"),
    STREAM(CHUNKED "1 \t; x = y\r\na\r\n0\r\n\r\n" HEAD "\r\n", "a.test,a.test,"),
    STREAM(HEAD "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n" HEAD "\r\n", "a.test,a.test,"),
    STREAM(CHUNKED "1 \r\na\r\n", "a.test,!"),
    STREAM(HEAD "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x80mask", "a.test,"),
    STREAM(HEAD "\r\n\x81\x80mask\r\n\r\n", "a.test,!"),
    STREAM("GET / HTTP/1.1\r\n\r\n", "!"),
    STREAM("GET /\r\nHost: b.test\r\n\r\n", "!"),
    STREAM("\x1fGET\xa0/ HTTP/1.1\r\nHost: b.test\r\n\r\n", "!"),
    STREAM("\x16\x02\x01\0\x3e\x01\0\0\x3a" HELLO_START "\0\x0f" NAME_EXTENSION, "a.test,"),
    STREAM("\x16\0\0\0\0\x01\0\0\0\0\0\0", ""),
    STREAM("GET http://b.test/\r\n\r\n", "!"),
    STREAM(" GET / HTTP/1.1\r\nHost: b.test\r\n\r\n", "!"),
    STREAM("GET\t/\tHTTP/1.1\r\nHost: b.test\r\n\r\n", "!"),
    STREAM("GET  / HTTP/1.1\r\nHost: b.test\r\n\r\n", "!"),
    STREAM("GET / http/1.1\r\nHost: b.test\r\n\r\n", "!"),
    STREAM("GET / HTTP/1.9\r\nHost: b.test\r\n\r\n", "!"),
    STREAM(HEAD "Host: b.test\r\n\r\n", "!"),
    STREAM(HEAD " folded\r\n\r\n", "!"),
    STREAM(HEAD "A: b\rHost: b.test\r\n\r\n", "!"),
    STREAM(HEAD "A: \0\r\n\r\n", "!"),
    STREAM(HEAD "Content-Length : 1\r\n\r\n", "!"),
    STREAM(HEAD "Content-Length: +1\r\n\r\n", "!"),
    STREAM(HEAD "Content-Length: 1 2\r\n\r\n", "!"),
    STREAM(HEAD "Content-Length:\r\n\r\n", "!"),
    STREAM(HEAD "Content-Length: 18446744073709551615\r\n\r\n", "!"),
    STREAM(HEAD "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", "!"),
    STREAM(HEAD "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "!"),
    STREAM(HEAD "Transfer-Encoding: chunked, identity\r\n\r\n", "!"),
    STREAM("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "!"),
    STREAM(CHUNKED "1\na\r\n", "a.test,!"),
    STREAM(CHUNKED "1\r\nab: c\r\n", "a.test,!"),
    STREAM(CHUNKED "0x1\r\n", "a.test,!"),
    STREAM(CHUNKED "10000000000000001\r\n", "a.test,!"),
    STREAM(CHUNKED "0\r\nHost: b.test\r\n\r\n", "a.test,!"),
    STREAM("\x16\x03\x01\0\x2d\x01\0\0\x29" HELLO_START, ","),
    STREAM("\x16\x03\x01\0\x3e\x01\0\0\x3a" HELLO_START "\0\x0f" NAME_EXTENSION "anything", "a.test,"),
    STREAM("\x16\x03\x01\0\x02\x01\0\x16\x03\x01\0\x3c\0\x3a" HELLO_START "\0\x0f" NAME_EXTENSION, "a.test,"),
    STREAM("\x16\x03\x01\0\x4d\x01\0\0\x49" HELLO_START "\0\x1e" NAME_EXTENSION NAME_EXTENSION, "!"),
    STREAM("\x16\x03\x01\0\x3e\x01\0\0\x3a" HELLO_START "\0\x10" NAME_EXTENSION, "!"),
    STREAM("\x16\x03\x01\0\x3e\x01\0\0\x29" HELLO_START "\0\x0f" NAME_EXTENSION, "!"),
    STREAM("\x16\x03\x01\0\0\x16\x03\x01\0\x2d\x01\0\0\x29" HELLO_START, "!"),
    STREAM("\x15\x03\x01\0\x02\x01\x5a", "!"),
};

static void a_stream_names_the_same_hosts_however_it_is_cut(void **state) {
    (void)state;
    random_seed(1);
    for (size_t i = 0; i < COUNT(streams); i++)
        for (size_t step = 1; step < 4000; step *= 3) {
            const char *names = names_in(streams[i].input, step);
            if (!text_equal(names, streams[i].names)) fail_msg("stream %zu gave \"%s\"", i, names);
        }
}

static struct bytes mutated(struct bytes input) {
    size_t length = random_below(4) ? input.length : 1 + random_below(input.length);
    uint8_t *copy = memcpy(arena_alloc(length, 1), input.data, length);
    for (size_t left = 1 + random_below(3); left; left--)
        copy[random_below(length)] =
            random_below(2) ? (uint8_t)random_below(256) : (uint8_t) "\r\n :\0"[random_below(5)];
    return (struct bytes){copy, length};
}

static void a_damaged_stream_names_the_same_hosts_however_it_is_cut(void **state) {
    (void)state;
    random_seed(2);
    for (int round = 0; round < 20000; round++, arena_free(NULL)) {
        struct bytes input = mutated(streams[random_below(COUNT(streams))].input);
        assert_string_equal(names_in(input, 3), names_in(input, 1 << 20));
    }
}

/* For a connection to a.test:443. */
static const char *decision_on(const char *head, bool intercepted) {
    const struct request_body body = {.is_whole = true};
    struct network_spec network = {0};
    struct http_request request;
    PUSH(&network.bindings,
         (struct binding){"TOKEN", "aasm-token", "secret", "", .host = {.name = "a.test"}});
    assert_null(http_parse_request(head, strlen(head), &(size_t){0}, &request));
    const struct decision decision = decide_request(&network, &(struct endpoint){"a.test", .port = 443},
                                                    &request, intercepted ? &body : NULL);
    return text_format("%s %s", verdict_tokens[decision.verdict], decision.detail);
}

static void an_intercepted_request_is_held_to_more_than_its_host(void **state) {
    static const struct {
        const char *start, *host, *plain, *intercepted;
    } rows[] = {
        {"GET /", "A.test.", "allowed ", "allowed "},
        {"GET /", "a.test:443", "allowed ", "allowed "},
        {"GET /", "a.test:1", "allowed ", "http_host_mismatch a.test:1"},
        {"GET /", "b.test:1", "http_host_mismatch b.test", "http_host_mismatch b.test:1"},
        {"GET http://b.test/", "a.test", "http_host_mismatch b.test", "http_host_mismatch b.test:80"},
        {"GET http://a.test:443/", "b.test", "http_host_mismatch b.test", "http_host_mismatch b.test"},
        {"TRACE /", "a.test", "allowed ", "malformed_input TRACE asks"},
        {"track /", "a.test", "allowed ", "malformed_input TRACE asks"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *head = text_format("%s HTTP/1.1\r\nHost: %s\r\n\r\n", rows[i].start, rows[i].host);
        assert_string_equal(decision_on(head, false), rows[i].plain);
        assert_contains(decision_on(head, true), rows[i].intercepted);
    }
}

#define QUERY "\x12\x34\x01\0\0\x01\0\0\0\0\0\0"

static void dns_queries_are_read_and_answered(void **state) {
    static const char reply[] = "\x12\x34\x85\x80\0\x01\0\x01\0\0\0\0\x01"
                                "A\x04test\0\0\x01\0\x01"
                                "\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\x01\x02\x03\x04";
    const struct bytes query = BYTES(QUERY "\x01"
                                           "A\x04test\0\0\x01\0\x01"
                                           "and more"),
                       dotted = BYTES(QUERY "\x06"
                                            "a.test\0\0\x01\0\x01"),
                       looping = BYTES(QUERY "\xc0\x0c\0\x01\0\x01");
    const struct address address = address_of_v4("\x01\x02\x03\x04");
    uint8_t message[MAX_DNS_BYTES];
    struct dns_question question;
    (void)state;
    assert_int_equal(dns_parse(memcpy(message, query.data, query.length), query.length, &question), DNS_OK);
    assert_string_equal(question.name.name, "a.test");
    assert_int_equal(dns_reply(message, &question, DNS_OK, &address), sizeof reply - 1);
    assert_memory_equal(message, reply, sizeof reply - 1);
    assert_int_equal(dns_parse(message, sizeof reply - 1, &question), DNS_IGNORE);
    assert_int_equal(dns_parse(looping.data, looping.length, &question), DNS_FORMAT_ERROR);
    assert_int_equal(dns_parse(dotted.data, dotted.length, &question), DNS_OK);
    assert_false(question.is_host_name);
    random_seed(3);
    for (int round = 0; round < 20000; round++, arena_free(NULL)) {
        struct bytes input = mutated(query);
        if (dns_parse(input.data, input.length, &question) != DNS_IGNORE)
            assert_true(question.end >= 12 && question.end <= input.length);
    }
}

static void an_old_address_never_leads_to_a_recent_name(void **state) {
    static struct fake_ips fake_ips;
    struct address first, again, latest;
    (void)state;
    assert_true(fake_ip_address(&fake_ips, "first", &first) && fake_ip_address(&fake_ips, "first", &again));
    assert_memory_equal(&first, &again, sizeof first);
    for (unsigned i = 1; i < FAKE_IP_COUNT * 2; i++, arena_free(NULL)) {
        const char *name = text_format("%u", i);
        assert_true(fake_ip_address(&fake_ips, name, &latest) && fake_ip_is_synthetic(&latest));
        assert_string_equal(fake_ip_find(&fake_ips, &latest), name);
        if (i < MAX_FAKE_IPS * 7) assert_int_equal(fake_ip_find(&fake_ips, &first) != NULL, i < MAX_FAKE_IPS);
    }
}

static void unlisted_names_never_get_the_address_of_an_allowed_one(void **state) {
    static struct fake_ips allowed, unlisted = {.is_for_unlisted = true};
    struct address address, other;
    (void)state;
    for (unsigned i = 0; i < FAKE_IP_COUNT; i++, arena_free(NULL)) {
        const char *name = text_format("%u", i);
        assert_true(fake_ip_address(&allowed, name, &address) && fake_ip_address(&unlisted, name, &other));
        assert_true(fake_ip_is_synthetic(&other) && !fake_ip_find(&allowed, &other) &&
                    !fake_ip_find(&unlisted, &address));
        assert_string_equal(fake_ip_find(&unlisted, &other), name);
    }
}

static void no_second_sees_more_connections_than_the_ceiling(void **state) {
    enum { RATE = 7 };
    const uint64_t ceilings[CEILING_COUNT] = {[CEILING_RATE] = RATE};
    VEC(uint64_t) admitted = {0};
    struct usage usage = {0};
    (void)state;
    random_seed(4);
    for (uint64_t now = 5000; now < 1000000; now += random_below(random_below(50) ? 100 : 5000)) {
        uint64_t since = admitted.count < RATE ? UINT64_MAX : now - admitted.items[admitted.count - RATE];
        bool allowed = ceilings_admit(&usage, ceilings, now) == VERDICT_ALLOWED;
        assert_true(allowed ? since >= 1000 : since < 1000 + RATE_SLICE_MILLISECONDS);
        if (allowed) PUSH(&admitted, now);
    }
    assert_true(admitted.count > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_names_the_same_hosts_however_it_is_cut),
        cmocka_unit_test(a_damaged_stream_names_the_same_hosts_however_it_is_cut),
        cmocka_unit_test(an_intercepted_request_is_held_to_more_than_its_host),
        cmocka_unit_test(dns_queries_are_read_and_answered),
        cmocka_unit_test(an_old_address_never_leads_to_a_recent_name),
        cmocka_unit_test(unlisted_names_never_get_the_address_of_an_allowed_one),
        cmocka_unit_test(no_second_sees_more_connections_than_the_ceiling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
