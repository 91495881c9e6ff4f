#include "netns/proxy_client.h"

#include "base/fd.h"
#include "base/os/clock.h"
#include "base/os/install.h"
#include "base/os/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { START_SECONDS = 60, FINISH_SECONDS = DRAIN_SECONDS + 2 };

const char *gateway_proxy_path(bool with_tls) {
    return install_path(with_tls ? "libexec/aasm/aa-proxy-tls" : "bin/aa-proxy");
}
const char *gateway_setup_path(void) { return install_path("libexec/aasm/aasm-netns"); }

static bool make_channel(int *one, int *other, struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    *one = ends[0];
    *other = ends[1];
    return true;
}

bool gateway_begin(struct gateway *gateway, const struct network_spec *network, struct error *err) {
    static const char *const argv[] = {"aa-proxy", SUPERVISED_ARGUMENT, NULL};
    const struct notice notice = {.kind = NOTICE_SETTINGS};
    SCOPED_FD to_supervisor = -1;
    SCOPED_FD to_setup = -1;
    *gateway = GATEWAY_NONE;
    if (!make_channel(&gateway->channel, &to_supervisor, err) ||
        !make_channel(&gateway->to_proxy, &to_setup, err))
        return false;
    SCOPED_FD settings = bytes_seal(settings_encode(network));
    if (settings < 0 || !fd_send(gateway->channel, &notice, sizeof notice, settings))
        return error_set(err, errno, "hand the proxy its settings");
    return spawn_service(gateway_proxy_path(network->bindings.count), argv, to_supervisor, to_setup,
                         &gateway->proxy, err);
}

static bool await_channel(const struct gateway *gateway, int milliseconds) {
    struct pollfd channel = {gateway->channel, POLLIN, 0};
    return TEMP_FAILURE_RETRY(poll(&channel, 1, milliseconds)) > 0;
}

static bool receive(const struct gateway *gateway, struct notice *notice, int *fd) {
    return fd_receive(gateway->channel, notice, sizeof *notice, fd) == sizeof *notice;
}

static bool await_notice(const struct gateway *gateway, enum notice_kind kind, int *fd, struct error *err) {
    struct notice notice;
    if (!await_channel(gateway, START_SECONDS * 1000))
        return error_set(err, 0, "aa-proxy was not ready within %d s", START_SECONDS);
    if (!receive(gateway, &notice, fd)) return error_set(err, 0, "aa-proxy ended before it was ready");
    return notice.kind == kind || error_set(err, 0, "%.*s", (int)sizeof notice.error.text, notice.error.text);
}

bool gateway_authority(struct gateway *gateway, const char **out, struct error *err) {
    SCOPED_FD sealed = -1;
    struct bytes pem;
    if (!await_notice(gateway, NOTICE_AUTHORITY, &sealed, err)) return false;
    if (!bytes_unseal(sealed, &pem, err)) return error_wrap(err, "read the run's authority");
    *out = text_slice(pem.data, pem.length);
    return true;
}

static bool start_setup(struct gateway *gateway, const struct network_spec *network, int tree,
                        bool transparent, struct error *err) {
    SCOPED_FD to_proxy = fd_take(&gateway->to_proxy);
    strings argv = {0};
    PUSH(&argv, "aasm-netns");
    if (transparent) PUSH(&argv, ARGUMENT_TRANSPARENT);
    if (network_names_ipv6(network)) PUSH(&argv, ARGUMENT_IPV6);
    if (network->published.count) PUSH(&argv, ARGUMENT_STAY);
    EACH (port, &network->host_ports) PUSH(&argv, text_format("%u", *port));
    PUSH(&argv, NULL);
    return spawn_service(gateway_setup_path(), argv.items, to_proxy, tree, &gateway->setup, err);
}

bool gateway_attach(struct gateway *gateway, const struct network_spec *network, int tree, bool transparent,
                    struct error *err) {
    SCOPED_FD none = -1;
    gateway->ready = start_setup(gateway, network, tree, transparent, err) &&
                     await_notice(gateway, NOTICE_READY, &none, err);
    return gateway->ready;
}

bool gateway_open_door(struct gateway *gateway, enum door kind, int fd, struct error *err) {
    const struct notice door = {.kind = NOTICE_DOOR, .value = kind}, last = {.kind = NOTICE_READY};
    SCOPED_FD to_proxy = fd_take(&gateway->to_proxy);
    SCOPED_FD none = -1;
    /* A proxy that has gone already has left its reason behind. */
    if ((fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || !fd_send(to_proxy, &door, sizeof door, fd) ||
         !fd_send(to_proxy, &last, sizeof last, -1)) &&
        errno != EPIPE && errno != ECONNRESET)
        return error_set(err, errno, "hand the proxy its door");
    return gateway->ready = await_notice(gateway, NOTICE_READY, &none, err);
}

bool gateway_open_hatch(struct gateway *gateway, struct error *err) {
    SCOPED_FD theirs = -1;
    return make_channel(&gateway->hatch, &theirs, err) && gateway_open_door(gateway, DOOR_HATCH, theirs, err);
}

/* The proxy handles the tree's bytes, so what it says is checked too. */
static void keep_event(struct egress_log *log, uint32_t place, struct egress_event event) {
    if (event.subject >= SUBJECT_COUNT || event.ruling >= RULING_COUNT) return;
    event.destination[sizeof event.destination - 1] = event.detail[sizeof event.detail - 1] = '\0';
    if (place < log->events.count)
        log->events.items[place] = event;
    else if (log->events.count < MAX_EGRESS_EVENTS)
        PUSH(&log->events, event);
}

static void part_with_proxy(struct gateway *gateway, bool answered) {
    fd_drop(&gateway->channel);
    bool ours = gateway->proxy.pid;
    int status = process_kill(&gateway->proxy);
    if (!gateway->ready || gateway->finished) return;
    gateway->log.breakdown = !answered ? "stopped answering"
                             : !ours   ? "ended"
                             : WIFSIGNALED(status)
                                 ? text_format("died of signal %d", WTERMSIG(status))
                                 : text_format("exited with status %d", WEXITSTATUS(status));
}

void gateway_hear(struct gateway *gateway) {
    struct notice notice;
    SCOPED_FD none = -1;
    bool heard = receive(gateway, &notice, &none);
    if (heard && notice.kind == NOTICE_EVENT) keep_event(&gateway->log, notice.value, notice.event);
    if (heard && notice.kind == NOTICE_TOTALS) gateway->log.totals = notice.totals;
    gateway->finished = heard && notice.kind == NOTICE_FINISHED;
    if (!heard || gateway->finished) part_with_proxy(gateway, true);
}

void gateway_end(struct gateway *gateway) {
    const struct notice finish = {.kind = NOTICE_FINISH};
    int64_t deadline = clock_milliseconds() + FINISH_SECONDS * 1000L;
    fd_drop(&gateway->to_proxy);
    if (gateway->ready && gateway->channel >= 0) {
        send(gateway->channel, &finish, sizeof finish, MSG_NOSIGNAL | MSG_DONTWAIT);
        for (int64_t left; gateway->channel >= 0 && (left = deadline - clock_milliseconds()) > 0;)
            if (await_channel(gateway, (int)left)) gateway_hear(gateway);
    }
    if (gateway->channel >= 0) part_with_proxy(gateway, false);
    fd_drop(&gateway->hatch);
    process_kill(&gateway->setup);
}
