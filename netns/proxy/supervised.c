/* The proxy of one run. */
#include "base/fd.h"
#include "netns/proxy/accept/published.h"
#include "netns/proxy/broker/login_state.h"
#include "netns/proxy/confine.h"
#include "netns/proxy/dial/container_network.h"
#include "netns/proxy/dial/host_files.h"
#include "netns/proxy/event_counts.h"
#include "netns/proxy/listener.h"
#include "netns/proxy/live_rules.h"
#include "netns/proxy/modes.h"
#include "netns/proxy/relay/lifecycle.h"
#include "netns/proxy/relay/questions.h"

#include <stdio.h>
#include <sys/socket.h>

enum { SUPERVISOR = STDIN_FILENO, SETUP = STDOUT_FILENO };
enum { REPORT_MILLISECONDS = 100, LAST_DIAL_MILLISECONDS = 1000 };

static struct {
    struct proxy *proxy;
    struct event_counts counts;
    struct event report, writable, supervisor, drain;
    size_t unacknowledged; /* changes of the rules */
    bool dials_abandoned;
} run;

static bool send_message(const struct proxy_msg *message, int flags) {
    return TEMP_FAILURE_RETRY(send(SUPERVISOR, message, sizeof *message, flags)) == sizeof *message;
}

static bool report(int flags) {
    struct event_counts *counts = &run.counts;
    for (uint32_t i = 0; i < counts->count; i++) {
        if (counts->changed[i] &&
            !send_message(&(struct proxy_msg){PROXY_MSG_EVENT, i, .event = counts->events[i]}, flags))
            return false;
        counts->changed[i] = false;
    }
    return send_message(&(struct proxy_msg){PROXY_MSG_TOTALS, .totals = run.proxy->usage.totals}, flags);
}

static bool send_question(uint32_t id, const struct endpoint *to) {
    struct proxy_msg message = {PROXY_MSG_QUESTION, id, .event = {0}};
    message.question = *to;
    return send_message(&message, MSG_DONTWAIT);
}

static bool acknowledge(void) {
    for (; run.unacknowledged; run.unacknowledged--)
        if (!send_message(&(struct proxy_msg){.kind = PROXY_MSG_APPLIED}, MSG_DONTWAIT)) return false;
    return true;
}

/* A stopped supervisor must not stall the network, so what cannot be sent now is sent when there is room.
 * Events come last, since the sandbox can make them without end. */
static void on_report(evutil_socket_t none, short what, void *unused) {
    (void)none, (void)what, (void)unused;
    if ((!acknowledge() || !questions_send(send_question) || !report(MSG_DONTWAIT)) && errno == EAGAIN)
        event_add(&run.writable, NULL);
}

static void report_now(void) { on_report(-1, 0, NULL); }

/* A new refusal is sent at once, so that it is not lost if the proxy dies. Other events are batched, to wake
 * the supervisor less often. */
static void record(const struct egress_event *event) {
    if (event_counts_add(&run.counts, event, &run.proxy->usage.totals) && verdict_refuses(event->verdict))
        report_now();
    else if (!event_pending(&run.report, EV_TIMEOUT, NULL))
        timer_start(&run.report, REPORT_MILLISECONDS);
}

static void on_drain_deadline(evutil_socket_t none, short what, void *unused) {
    (void)none, (void)what, (void)unused;
    connections_abandon(run.proxy, run.dials_abandoned);
    if (run.dials_abandoned) event_base_loopbreak(run.proxy->loop);
    run.dials_abandoned = true;
    timer_start(&run.drain, DRAIN_SECONDS * 1000 - LAST_DIAL_MILLISECONDS);
}

static bool on_finish(const struct proxy_msg *message, int fd) {
    (void)message, (void)fd;
    if (run.proxy->draining) return true;
    listeners_close(run.proxy);
    connections_drain(run.proxy);
    if (!run.proxy->connection_count) event_base_loopbreak(run.proxy->loop);
    timer_start(&run.drain, LAST_DIAL_MILLISECONDS);
    return true;
}

static bool on_rules(const struct proxy_msg *message, int fd) {
    SCOPED_FD sealed = fd;
    (void)message;
    if (!live_rules_replace(run.proxy, sealed)) return false;
    run.unacknowledged++;
    report_now();
    return true;
}

static bool on_answer(const struct proxy_msg *message, int fd) {
    struct proxy_answer answer = message->answer;
    struct connection *connection = questions_find(message->value);
    struct host_pattern entry = {0};
    (void)fd;
    answer.entry[sizeof answer.entry - 1] = '\0';
    const bool allows =
        *answer.entry && answer.reach <= REACH_EXACT && !host_pattern_parse_in_place(answer.entry, &entry);
    entry.reach = answer.reach;
    if (connection) connection_answer(connection, allows ? &entry : NULL);
    return true;
}

static bool on_listener(const struct proxy_msg *message, int fd) {
    return listeners_add(run.proxy, message->value, fd, &(struct error){0});
}

static bool on_publish(const struct proxy_msg *message, int fd) {
    return listeners_add_published(run.proxy, message->port, fd, &(struct error){0});
}

static bool on_sock_diag(const struct proxy_msg *message, int fd) {
    (void)message;
    published_take_diag(fd);
    return true;
}

static bool on_socket_source(const struct proxy_msg *message, int fd) {
    (void)message;
    fd_drop(&run.proxy->socket_source);
    run.proxy->socket_source = fd;
    return true;
}

/* The messages that the supervisor may send once the proxy is ready. A handler takes the descriptor. */
static const struct handler {
    bool (*handle)(const struct proxy_msg *message, int fd);
    bool has_fd;
} handlers[] = {
    [PROXY_MSG_FINISH] = {on_finish, false},
    [PROXY_MSG_RULES] = {on_rules, true},
    [PROXY_MSG_ANSWER] = {on_answer, false},
    [PROXY_MSG_LISTENER] = {on_listener, true},
    [PROXY_MSG_PUBLISH] = {on_publish, true},
    [PROXY_MSG_SOCK_DIAG] = {on_sock_diag, true},
    [PROXY_MSG_SOCKET_SOURCE] = {on_socket_source, true},
};

static bool dispatch(const struct proxy_msg *message, int fd) {
    const struct handler *handler = message->kind < COUNT(handlers) ? &handlers[message->kind] : NULL;
    return handler && handler->handle && handler->has_fd == (fd >= 0) && handler->handle(message, fd);
}

/* Exiting fails closed, since the proxy is the sandbox's only way out. */
static void on_supervisor(evutil_socket_t channel, short what, void *unused) {
    struct proxy_msg room[2]; /* so that a message which is too long shows that */
    int fd = -1;
    (void)what, (void)unused;
    /* New rules have to arrive even if the sandbox has used up our descriptors. */
    fd_drop(&run.proxy->spare);
    ssize_t got = fd_receive(channel, room, sizeof room, &fd);
    /* What the sandbox sent is still delivered if the supervisor goes away after FINISH. */
    if (got <= 0 && run.proxy->draining)
        event_del(&run.supervisor);
    else if (got != sizeof *room || !dispatch(room, fd))
        _exit(STATUS_REFUSED);
    proxy_reserve_descriptor(run.proxy);
}

static bool read_settings(struct proxy *proxy, struct error *err) {
    struct proxy_msg message;
    struct bytes encoded;
    SCOPED_FD fd = -1;
    if (fd_receive(SUPERVISOR, &message, sizeof message, &fd) != sizeof message ||
        message.kind != PROXY_MSG_SETTINGS)
        return error_set(err, 0, "no settings came");
    if (!bytes_unseal(fd, &encoded, err) || !settings_decode(encoded, &proxy->network, err))
        return error_wrap(err, "read the settings");
    return !message.value || container_network_join(proxy, SUPERVISOR, err);
}

static bool send_authority(const struct proxy *proxy, struct error *err) {
    const struct proxy_msg message = {.kind = PROXY_MSG_AUTHORITY};
    if (!proxy->authority) return true;
    SCOPED_FD sealed = bytes_seal((struct bytes){proxy->authority, strlen(proxy->authority)});
    return (sealed >= 0 && fd_send(SUPERVISOR, &message, sizeof message, sealed)) ||
           error_set(err, errno, "send the run's authority");
}

static bool receive_listeners(struct proxy *proxy, int *gateway, struct error *err) {
    for (;;) {
        struct proxy_msg message;
        int fd = -1;
        ssize_t got = fd_receive(SETUP, &message, sizeof message, &fd);
        if (got != sizeof message)
            return error_set(err, got < 0 ? errno : 0, "aasm-netns ended before the network was up");
        if (message.kind == PROXY_MSG_READY) {
            *gateway = fd;
            return true;
        }
        if (message.kind != PROXY_MSG_LISTENER)
            return error_set(err, 0, "aasm-netns: %.900s", message.error.text);
        if (!listeners_add(proxy, message.value, fd, err)) return false;
    }
}

/* Confinement comes last, because the other steps need what it forbids. */
static bool prepare(struct proxy *proxy, struct error *err) {
    /* First, so that the child never has a secret. */
    if (!host_files_start(err)) return false;
    if (!read_settings(proxy, err)) return false;
    if (!proxy_prepare(proxy, err)) return false;
    if (!live_rules_start(proxy, err)) return false;
    questions_prepare();
    if (!send_authority(proxy, err)) return false;
    if (!listeners_publish(proxy, err)) return false;
    const struct login_spec *login = &proxy->network.login;
    if (*login->store && !login_state_open(login, SUPERVISOR, err)) return false;
    return confine_self_reading(*login->store ? login->store : NULL, err);
}

static bool start(struct proxy *proxy, int *gateway, struct error *err) {
    if (!prepare(proxy, err)) return error_wrap(err, "aa-proxy");
    event_assign(&run.report, proxy->loop, -1, 0, on_report, NULL);
    event_assign(&run.writable, proxy->loop, SUPERVISOR, EV_WRITE, on_report, NULL);
    event_assign(&run.drain, proxy->loop, -1, 0, on_drain_deadline, NULL);
    event_assign(&run.supervisor, proxy->loop, SUPERVISOR, EV_READ | EV_PERSIST, on_supervisor, NULL);
    if (event_add(&run.supervisor, NULL) < 0) return error_set(err, errno, "aa-proxy: watch the supervisor");
    return receive_listeners(proxy, gateway, err);
}

int run_supervised(struct proxy *proxy) {
    struct proxy_msg outcome = {.kind = PROXY_MSG_FAILED};
    run.proxy = proxy;
    proxy->record = record;
    proxy->on_question = report_now;
    proxy->socket_source = SETUP;
    SCOPED_FD gateway = -1;
    if (start(proxy, &gateway, &outcome.error))
        outcome.kind = PROXY_MSG_READY;
    else
        host_files_stop();
    bool sent = fd_send(SUPERVISOR, &outcome, sizeof outcome, gateway);
    if (!sent && errno == ENOTSOCK)
        fputs("aa-proxy: " SUPERVISED_ARGUMENT " is for \"aasm run\" alone; see aa-proxy --help\n", stderr);
    if (!sent || outcome.kind != PROXY_MSG_READY) return STATUS_REFUSED;
    if (event_base_dispatch(proxy->loop) < 0 || !report(0)) return STATUS_REFUSED;
    host_files_stop();
    return send_message(&(struct proxy_msg){.kind = PROXY_MSG_FINISHED}, 0) ? 0 : STATUS_REFUSED;
}
