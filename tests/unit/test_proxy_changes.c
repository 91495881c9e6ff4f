/* New rules, their expiry, and questions. The test is the proxy's supervisor, and its clients and its server
 * on loopback. */
#include "base/fd.h"
#include "base/os/clock.h"
#include "base/os/landlock.h"
#include "base/os/proc.h"
#include "netns/proxy/live_rules.h"
#include "netns/proxy/modes.h"
#include "netns/proxy/relay/questions.h"
#include "netns/proxy/relay/review.h"
#include "netns/sockets.h"
#include "tests/support/memory_session.h"
#include "tests/unit/support.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* A test that hangs is ended by SIGALRM. */
enum { HANG_SECONDS = 120 };

static struct {
    pid_t proxy;
    int channel, listener;
    uint16_t port, proxy_port;
} run;

struct tunnel {
    int client, server;
};

static host_patterns patterns(const char *words) {
    host_patterns all = {0};
    const strings texts = *words ? text_split(words, ' ') : (strings){0};
    EACH (text, &texts) {
        struct host_pattern pattern;
        assert_null(host_pattern_parse(*text, &pattern));
        PUSH(&all, pattern);
    }
    return all;
}

static struct network_spec rules_of(const char *allowed, const char *denied, bool asks) {
    struct network_spec network = {.allowed = patterns(allowed), .denied = patterns(denied), .asks = asks};
    PUSH(&network.pins, (struct pin){"svc.test", socket_loopback(AF_INET)});
    PUSH(&network.pins, (struct pin){"other.test", socket_loopback(AF_INET)});
    return network;
}

static void tell(int channel, struct proxy_msg message, int fd) {
    assert_true(fd_send(channel, &message, sizeof message, fd));
}

/* Skips other messages. */
static struct proxy_msg await_kind(enum proxy_msg_kind kind) {
    struct proxy_msg message;
    do assert_int_equal(recv(run.channel, &message, sizeof message, 0), sizeof message);
    while (message.kind != kind);
    return message;
}

static void start(struct network_spec network) {
    int channel[2], setup[2];
    if (landlock_abi() < ABI_REFER) skip();
    alarm(HANG_SECONDS);
    run.listener = socket_serve_any_port(&run.port);
    SCOPED_FD explicit = socket_serve_any_port(&run.proxy_port);
    SCOPED_FD settings = bytes_seal(settings_encode(&network));
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, setup), 0);
    if (!(run.proxy = fork())) {
        if (dup2(channel[1], STDIN_FILENO) < 0 || dup2(setup[1], STDOUT_FILENO) < 0) _exit(1);
        closefrom(STDERR_FILENO + 1);
        run_proxy(2, (char *[]){"aa-proxy", SUPERVISED_ARGUMENT, NULL}, NULL);
    }
    run.channel = channel[0];
    tell(run.channel, (struct proxy_msg){.kind = PROXY_MSG_SETTINGS}, settings);
    tell(setup[0], (struct proxy_msg){.kind = PROXY_MSG_LISTENER, .value = LISTENER_EXPLICIT}, explicit);
    tell(setup[0], (struct proxy_msg){.kind = PROXY_MSG_READY}, -1);
    close(channel[1]), close(setup[0]), close(setup[1]);
    await_kind(PROXY_MSG_READY);
}

static int stop(void **state) {
    (void)state;
    if (run.proxy > 0) kill(run.proxy, SIGKILL), waitpid(run.proxy, NULL, 0);
    run.proxy = 0;
    closefrom(STDERR_FILENO + 1);
    return 0;
}

static void change(struct network_spec network) {
    SCOPED_FD sealed = bytes_seal(settings_encode(&network));
    tell(run.channel, (struct proxy_msg){.kind = PROXY_MSG_RULES}, sealed);
    await_kind(PROXY_MSG_APPLIED);
}

static void answer(uint32_t id, const char *entry, enum reach reach) {
    struct proxy_msg message = {PROXY_MSG_ANSWER, id, .answer.reach = reach};
    memcpy(message.answer.entry, entry, strlen(entry) + 1);
    tell(run.channel, message, -1);
}

static int request(const char *host) {
    const struct address loopback = socket_loopback(AF_INET);
    const char *text = text_format("CONNECT %s:%u HTTP/1.0\r\n\r\n", host, run.port);
    union socket_address where;
    socklen_t size = socket_address_of(&loopback, run.proxy_port, &where);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(client, &where.any, size), 0);
    assert_true(fd_write_all(client, text, strlen(text)));
    return client;
}

static long status_of(int client) {
    char reply[512] = "";
    assert_true(read(client, reply, sizeof reply - 1) > 0);
    return strtol(reply + strlen("HTTP/1.1 "), NULL, 10);
}

static bool server_was_dialled(void) { return poll(&(struct pollfd){run.listener, POLLIN, 0}, 1, 0); }

static struct tunnel established(int client) {
    assert_int_equal(status_of(client), 200);
    assert_int_equal(poll(&(struct pollfd){run.listener, POLLIN, 0}, 1, -1), 1);
    return (struct tunnel){client, accept(run.listener, NULL, NULL)};
}

static bool passes(int from, int to, const char *text) {
    char got[64];
    return send(from, text, strlen(text), MSG_NOSIGNAL) > 0 && recv(to, got, strlen(text), MSG_WAITALL) > 0;
}

/* Both directions have to agree. */
static bool is_open(struct tunnel tunnel) {
    const bool out = passes(tunnel.client, tunnel.server, "\1");
    assert_int_equal(passes(tunnel.server, tunnel.client, "\1"), out);
    return out;
}

static struct tunnel allowed_once(const char *host, enum reach reach) {
    int client = request(host);
    answer(await_kind(PROXY_MSG_QUESTION).value, host, reach);
    return established(client);
}

static void new_rules_cut_what_they_refuse_and_nothing_else(void **state) {
    static const struct {
        const char *host, *allowed, *denied;
        bool stays;
    } rows[] = {
        {"svc.test", "*.test", "other.test 10.0.0.0/8", true},
        {"svc.test", "other.test", "", false},
        {"svc.test", "*.test", "svc.test", false},
        {"svc.test", "svc.test", "127.0.0.0/8", false},
        {"localhost", "localhost 127.0.0.1", "", true},
        {"localhost", "*", "", false},
        {"127.0.0.1", "127.0.0.0/8", "other.test", true},
        {"127.0.0.1", "127.0.0.1", "svc.test", false},
    };
    (void)state;
    start(rules_of("", "", false));
    for (size_t i = 0; i < COUNT(rows); i++) {
        change(rules_of("*.test localhost 127.0.0.1", "", false));
        const struct tunnel tunnel = established(request(rows[i].host));
        if (text_equal(rows[i].host, "127.0.0.1"))
            assert_true(passes(tunnel.client, tunnel.server, "GET / HTTP/1.1\r\nHost: svc.test\r\n\r\n"));
        change(rules_of(rows[i].allowed, rows[i].denied, false));
        assert_int_equal(is_open(tunnel), rows[i].stays);
    }
}

static void rules_end_at_their_time_until_others_come(void **state) {
    struct network_spec network = rules_of("svc.test", "", true);
    char byte = 0;
    (void)state;
    network.valid_until = clock_boot_milliseconds();
    start(network);
    assert_int_equal(status_of(request("svc.test")), 403);
    assert_int_equal(status_of(request("other.test")), 403);
    assert_false(server_was_dialled());
    network.valid_until += HANG_SECONDS * 1000L;
    change(network);
    const struct tunnel tunnel = established(request("svc.test")),
                        once = allowed_once("other.test", REACH_PUBLIC);
    assert_true(is_open(tunnel) && is_open(once));
    int waiting = request("third.test");
    await_kind(PROXY_MSG_QUESTION);
    network.valid_until = clock_boot_milliseconds() + 20;
    change(network);
    assert_true(read(tunnel.server, &byte, 1) < 0 && read(once.server, &byte, 1) < 0);
    assert_int_equal(status_of(waiting), 403);
    change(rules_of("svc.test", "", false));
    assert_true(is_open(established(request("svc.test"))));
}

static void an_answer_settles_one_connection(void **state) {
    (void)state;
    start(rules_of("", "other.test", true));
    assert_int_equal(status_of(request("other.test")), 403);
    for (const char *const *entry = (const char *[]){"", "third.test", "svc.test:1", "://", NULL}; *entry;
         entry++) {
        int client = request("svc.test");
        const struct proxy_msg question = await_kind(PROXY_MSG_QUESTION);
        assert_string_equal(question.question.name, "svc.test");
        assert_int_equal(question.question.port, run.port);
        answer(question.value, *entry, REACH_PUBLIC);
        assert_int_equal(status_of(client), 403);
        answer(question.value, "svc.test", REACH_PUBLIC);
    }
    int guarded = request("127.0.0.1");
    answer(await_kind(PROXY_MSG_QUESTION).value, "127.0.0.1", REACH_PUBLIC);
    assert_int_equal(status_of(guarded), 403);
    assert_false(server_was_dialled());
    const struct tunnel first = allowed_once("svc.test", REACH_PUBLIC),
                        second = allowed_once("127.0.0.1", REACH_PRIVATE);
    change(rules_of("third.test", "", true));
    assert_true(is_open(first) && is_open(second));
    change(rules_of("", "svc.test", true));
    assert_true(!is_open(first) && is_open(second));
    change(rules_of("", "", false));
    assert_false(is_open(second));
}

static void new_rules_settle_the_questions_that_they_decide(void **state) {
    (void)state;
    start(rules_of("", "", true));
    int allowed = request("svc.test"), denied = request("other.test");
    await_kind(PROXY_MSG_QUESTION), await_kind(PROXY_MSG_QUESTION);
    int undecided = request("third.test");
    await_kind(PROXY_MSG_QUESTION);
    change(rules_of("svc.test", "other.test", true));
    assert_true(is_open(established(allowed)));
    assert_int_equal(status_of(denied), 403);
    assert_false(poll(&(struct pollfd){undecided, POLLIN, 0}, 1, 0));
    tell(run.channel, (struct proxy_msg){.kind = PROXY_MSG_FINISH}, -1);
    assert_int_equal(status_of(undecided), 403);
}

static void questions_are_bounded_and_take_nothing_from_allowed_connections(void **state) {
    struct network_spec network = rules_of("svc.test", "", true);
    struct rlimit files;
    (void)state;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
    if (files.rlim_max < 16UL * MAX_QUESTIONS) skip();
    network.ceilings[CEILING_CONCURRENT] = network.ceilings[CEILING_TOTAL] = 1;
    start(network);
    for (int i = 0; i < MAX_QUESTIONS; i++) request("other.test");
    for (int i = 0; i < MAX_QUESTIONS; i++) await_kind(PROXY_MSG_QUESTION);
    assert_int_equal(status_of(request("other.test")), 503);
    assert_true(is_open(established(request("svc.test"))));
}

static void damaged_rules_end_the_proxy(void **state) {
    int status = 0;
    (void)state;
    start(rules_of("svc.test", "", false));
    tell(run.channel, (struct proxy_msg){.kind = PROXY_MSG_RULES}, bytes_seal((struct bytes){"damaged", 7}));
    assert_int_equal(waitpid(run.proxy, &status, 0), run.proxy);
    run.proxy = 0;
    assert_int_equal(WEXITSTATUS(status), STATUS_REFUSED);
}

/* A sanitizer keeps freed memory aside. */
static void memory_stays_flat_over_many_changes(void **state) {
    enum { WARM = 1000, SLACK_KIBIBYTES = 64 };
    const char *asked = getenv("AASM_TEST_CHANGES");
    const long count = asked ? strtol(asked, NULL, 10) : 5000;
    long before = 0;
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    skip();
#endif
    start(rules_of("svc.test", "", false));
    const struct tunnel tunnel = established(request("svc.test"));
    for (long i = 0; i < WARM + count; i++) {
        ARENA_SCOPE;
        struct network_spec network = rules_of(text_format("svc.test host%ld.test", i), "a.test", i % 2);
        network.upstream_proxies.plain = (struct upstream_proxy){{"proxy.test", .port = 1}, ""};
        change(network);
        if (i == WARM) before = proc_field(run.proxy, "status", "VmSize:", 10);
    }
    assert_true(before > 0 && is_open(tunnel));
    assert_in_range(proc_field(run.proxy, "status", "VmSize:", 10), 1, before + SLACK_KIBIBYTES);
}

static void a_binding_that_is_left_out_sends_no_secret_and_still_masks(void **state) {
    static const char asking[] =
        "GET / HTTP/1.1\r\nHost: svc.test\r\nX-Api-Key: " TEST_PLACEHOLDER "\r\n\r\n",
                      reply[] = "HTTP/1.1 200 OK\r\nA: " TEST_SECRET "\r\nContent-Length: 0\r\n\r\n";
    struct network_spec network = network_with_secret();
    network.allowed = patterns("svc.test");
    struct memory_session *memory = memory_session_open(network, &http1_protocol);
    struct proxy *proxy = memory->connection.proxy;
    (void)state;
    memory->connection.session = &memory->session;
    assert_true(live_rules_start(proxy, &(struct error){0}));
    for (int round = 0; round < 3; round++) {
        const bool is_bound = round != 1;
        struct network_spec sent = settings_without_secrets(&network);
        sent.bindings.count = is_bound;
        const struct bytes encoded = settings_encode(&sent);
        assert_null(memmem(encoded.data, encoded.length, TEST_SECRET, strlen(TEST_SECRET)));
        assert_true(live_rules_replace(proxy, bytes_seal(encoded)));
        assert_int_equal(!review_connection(&memory->connection, &network), is_bound);
        memory->at_server = memory->at_client = (struct buffer){0};
        memory_session_receive(memory, &memory->session.client, (struct bytes){asking, strlen(asking)});
        memory_session_receive(memory, &memory->session.server, (struct bytes){reply, strlen(reply)});
        assert_non_null(strstr(buffer_text(&memory->at_server), is_bound ? TEST_SECRET : TEST_PLACEHOLDER));
        assert_non_null(strstr(buffer_text(&memory->at_client), "A: ************"));
    }
    memory_session_close(memory);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(new_rules_cut_what_they_refuse_and_nothing_else, stop),
        cmocka_unit_test_teardown(rules_end_at_their_time_until_others_come, stop),
        cmocka_unit_test_teardown(an_answer_settles_one_connection, stop),
        cmocka_unit_test_teardown(new_rules_settle_the_questions_that_they_decide, stop),
        cmocka_unit_test_teardown(questions_are_bounded_and_take_nothing_from_allowed_connections, stop),
        cmocka_unit_test_teardown(damaged_rules_end_the_proxy, stop),
        cmocka_unit_test_teardown(memory_stays_flat_over_many_changes, stop),
        cmocka_unit_test(a_binding_that_is_left_out_sends_no_secret_and_still_masks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
