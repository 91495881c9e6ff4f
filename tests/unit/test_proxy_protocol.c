/* How a running proxy answers its supervisor. The test is the supervisor, and also the client and the server
 * of one connection on loopback. */
#include "base/fd.h"
#include "base/os/landlock.h"
#include "netns/proxy/modes.h"
#include "netns/sockets.h"
#include "tests/unit/support.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

/* A test that hangs is ended by SIGALRM. */
enum { HANG_SECONDS = 60 };

struct session {
    pid_t proxy;
    int channel, client, server;
};

static void send_kind(int fd, uint32_t kind, uint32_t value, int passed) {
    assert_true(
        fd_send(fd, &(struct proxy_msg){.kind = kind, .value = value}, sizeof(struct proxy_msg), passed));
}

/* Skips other messages. False if the channel ends first. */
static bool await_kind(int fd, enum proxy_msg_kind kind) {
    struct proxy_msg message;
    for (int none = -1; fd_receive(fd, &message, sizeof message, &none) == sizeof message;)
        if (message.kind == kind) return true;
    return false;
}

static pid_t fork_proxy(int supervisor, int setup) {
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid) return pid;
    if (dup2(supervisor, STDIN_FILENO) < 0 || dup2(setup, STDOUT_FILENO) < 0) _exit(1);
    closefrom(STDERR_FILENO + 1);
    run_proxy(2, (char *[]){"aa-proxy", SUPERVISED_ARGUMENT, NULL}, NULL);
}

/* The proxy's end of the connection reaches it as it does from a sandbox with no network namespace. */
static void connect_through(struct session *session, int fd_channel, int listener, uint16_t port) {
    const struct endpoint dialled = {.address = socket_loopback(AF_INET), .port = port};
    int ends[2];
    char byte = 0;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(fcntl(ends[1], F_SETFL, O_NONBLOCK), 0);
    assert_true(fd_send(fd_channel, &dialled, sizeof dialled, ends[1]));
    close(ends[1]);
    session->client = ends[0];
    assert_int_equal(poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1), 1);
    session->server = accept(listener, NULL, NULL);
    assert_int_equal(write(session->client, "a", 1), 1);
    assert_int_equal(read(session->server, &byte, 1), 1);
}

/* A ready proxy. Its open connection keeps it running after FINISH, until the client closes that. */
static struct session start(void) {
    int channel[2], setup[2], fd_channel[2];
    uint16_t port = 0;
    struct network_spec network = {0};
    if (landlock_abi() < ABI_REFER) skip();
    alarm(HANG_SECONDS);
    SCOPED_FD listener = socket_serve_any_port(&port);
    PUSH(&network.host_ports, port);
    SCOPED_FD settings = bytes_seal(settings_encode(&network));
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, setup), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, fd_channel), 0);
    struct session session = {.proxy = fork_proxy(channel[1], setup[1]), .channel = channel[0]};
    close(channel[1]);
    send_kind(session.channel, PROXY_MSG_SETTINGS, 0, settings);
    send_kind(setup[0], PROXY_MSG_LISTENER, LISTENER_FD_CHANNEL, fd_channel[1]);
    send_kind(setup[0], PROXY_MSG_READY, 0, -1);
    assert_true(await_kind(session.channel, PROXY_MSG_READY));
    connect_through(&session, fd_channel[0], listener, port);
    for (size_t i = 0; i < COUNT(setup); i++) close(setup[i]), close(fd_channel[i]);
    return session;
}

/* Waits for the proxy to exit. */
static int exit_status(struct session *session) {
    int status = 0;
    assert_int_equal(waitpid(session->proxy, &status, 0), session->proxy);
    assert_true(WIFEXITED(status));
    fd_drop(&session->channel), fd_drop(&session->client), fd_drop(&session->server);
    return WEXITSTATUS(status);
}

static void finish_ends_it_cleanly_however_often_it_is_sent(void **state) {
    (void)state;
    for (int times = 1; times <= 2; times++) {
        struct session session = start();
        for (int i = 0; i < times; i++) send_kind(session.channel, PROXY_MSG_FINISH, 0, -1);
        fd_drop(&session.client);
        assert_true(await_kind(session.channel, PROXY_MSG_FINISHED));
        assert_int_equal(exit_status(&session), 0);
    }
}

static void any_other_message_fails_closed_before_or_after_finish(void **state) {
    static const struct {
        uint32_t kind;
        size_t size;
    } rows[] = {
        {PROXY_MSG_SETTINGS, sizeof(struct proxy_msg)},   {PROXY_MSG_FINISHED, sizeof(struct proxy_msg)},
        {UINT32_MAX, sizeof(struct proxy_msg)},           {PROXY_MSG_FINISH, sizeof(struct proxy_msg) - 1},
        {PROXY_MSG_FINISH, sizeof(struct proxy_msg) + 1}, {PROXY_MSG_RULES, sizeof(struct proxy_msg)},
        {PROXY_MSG_PUBLISH, sizeof(struct proxy_msg)},
    };
    (void)state;
    for (int finishing = 0; finishing <= 1; finishing++)
        for (size_t i = 0; i < COUNT(rows); i++) {
            const struct proxy_msg room[2] = {{.kind = rows[i].kind}};
            struct session session = start();
            if (finishing) send_kind(session.channel, PROXY_MSG_FINISH, 0, -1);
            assert_true(fd_send(session.channel, room, rows[i].size, -1));
            assert_false(await_kind(session.channel, PROXY_MSG_FINISHED));
            assert_int_equal(exit_status(&session), STATUS_REFUSED);
        }
}

static void end_of_file_fails_closed(void **state) {
    struct session session = start();
    (void)state;
    shutdown(session.channel, SHUT_WR);
    assert_false(await_kind(session.channel, PROXY_MSG_FINISHED));
    assert_int_equal(exit_status(&session), STATUS_REFUSED);
}

static void end_of_file_after_finish_loses_no_bytes(void **state) {
    struct session session = start();
    char byte = 0;
    (void)state;
    send_kind(session.channel, PROXY_MSG_FINISH, 0, -1);
    shutdown(session.channel, SHUT_WR);
    /* Each byte takes the proxy's loop round once, so it has read both by the last. */
    for (int i = 0; i < 4; i++) {
        assert_int_equal(send(session.client, "b", 1, MSG_NOSIGNAL), 1);
        assert_int_equal(read(session.server, &byte, 1), 1);
    }
    fd_drop(&session.client);
    assert_true(await_kind(session.channel, PROXY_MSG_FINISHED));
    assert_int_equal(exit_status(&session), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finish_ends_it_cleanly_however_often_it_is_sent),
        cmocka_unit_test(any_other_message_fails_closed_before_or_after_finish),
        cmocka_unit_test(end_of_file_fails_closed),
        cmocka_unit_test(end_of_file_after_finish_loses_no_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
