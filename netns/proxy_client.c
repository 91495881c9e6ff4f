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
enum { DYNAMIC_LOADER_FAILED = 127 };

/* The programs that the dynamic loader has rejected. They are not started again, since each probe of each
 * backend would make it print the same complaint. */
static strings unloadable;

const char *proxy_client_proxy_path(bool with_tls) {
    return install_path(with_tls ? "libexec/aasm/aa-proxy-tls" : "bin/aa-proxy");
}
const char *proxy_client_setup_path(void) { return install_path("libexec/aasm/aasm-netns"); }

static bool check_loadable(const char *path, struct error *err) {
    return !strings_contain(&unloadable, path) ||
           error_set(err, 0, "the dynamic loader cannot load %s; install the library that it names", path);
}

/* After a failed start. Kills the process, and replaces `err` if the dynamic loader was the cause. */
static void check_exit(struct process *process, const char *path, struct error *err) {
    ARENA_USE(NULL);
    int status = process_kill(process);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != DYNAMIC_LOADER_FAILED) return;
    PUSH(&unloadable, text_format("%s", path));
    check_loadable(path, err);
}

static bool make_channel(int *one, int *other, struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    *one = ends[0];
    *other = ends[1];
    return true;
}

static bool send_sealed(int channel, enum proxy_msg_kind kind, uint32_t value, struct bytes content) {
    const struct proxy_msg message = {.kind = kind, .value = value};
    SCOPED_FD sealed = bytes_seal(content);
    return sealed >= 0 && fd_send(channel, &message, sizeof message, sealed);
}

static bool send_network(int channel, const struct proxy_network *inside) {
    const struct proxy_msg message = {.kind = PROXY_MSG_NAMESPACE};
    return fd_send(channel, &message, sizeof message, inside->namespace) &&
           send_sealed(channel, PROXY_MSG_HOSTS, 0, inside->hosts) &&
           send_sealed(channel, PROXY_MSG_RESOLVER, 0, inside->resolver);
}

bool proxy_client_begin(struct proxy_client *proxy, const struct network_spec *network, struct error *err) {
    return proxy_client_begin_in(proxy, network, NULL, err);
}

bool proxy_client_begin_in(struct proxy_client *proxy, const struct network_spec *network,
                           const struct proxy_network *inside, struct error *err) {
    static const char *const argv[] = {"aa-proxy", SUPERVISED_ARGUMENT, NULL};
    SCOPED_FD to_supervisor = -1;
    SCOPED_FD to_setup = -1;
    *proxy = PROXY_CLIENT_NONE;
    proxy->with_tls = network_intercepts_any(network);
    const char *path = proxy_client_proxy_path(proxy->with_tls);
    if (!check_loadable(path, err)) return false;
    if (!make_channel(&proxy->channel, &to_supervisor, err)) return false;
    if (!make_channel(&proxy->to_proxy, &to_setup, err)) return false;
    if (!send_sealed(proxy->channel, PROXY_MSG_SETTINGS, inside != NULL, settings_encode(network)) ||
        (inside && !send_network(proxy->channel, inside)))
        return error_set(err, errno, "hand the proxy its settings");
    return spawn_service(path, argv, to_supervisor, to_setup, &proxy->proxy, err);
}

static bool await_channel(const struct proxy_client *proxy, int milliseconds) {
    struct pollfd channel = {proxy->channel, POLLIN, 0};
    return TEMP_FAILURE_RETRY(poll(&channel, 1, milliseconds)) > 0;
}

static bool receive(const struct proxy_client *proxy, struct proxy_msg *message, int *fd) {
    return fd_receive(proxy->channel, message, sizeof *message, fd) == sizeof *message;
}

static bool await_message(struct proxy_client *proxy, enum proxy_msg_kind kind, int *fd, struct error *err) {
    struct proxy_msg message;
    if (!await_channel(proxy, START_SECONDS * 1000))
        return error_set(err, 0, "aa-proxy was not ready within %d s", START_SECONDS);
    bool received = receive(proxy, &message, fd);
    if (received && message.kind == kind) return true;
    if (received)
        error_set(err, 0, "%.*s", (int)sizeof message.error.text, message.error.text);
    else
        error_set(err, 0, "aa-proxy ended before it was ready");
    check_exit(&proxy->setup, proxy_client_setup_path(), err);
    check_exit(&proxy->proxy, proxy_client_proxy_path(proxy->with_tls), err);
    return false;
}

bool proxy_client_authority(struct proxy_client *proxy, const char **out, struct error *err) {
    SCOPED_FD sealed = -1;
    struct bytes pem;
    if (!await_message(proxy, PROXY_MSG_AUTHORITY, &sealed, err)) return false;
    if (!bytes_unseal(sealed, &pem, err)) return error_wrap(err, "read the run's authority");
    *out = text_slice(pem.data, pem.length);
    return true;
}

static bool start_setup(struct proxy_client *proxy, const struct network_spec *network, int sandbox,
                        bool transparent, struct error *err) {
    SCOPED_FD to_proxy = fd_take(&proxy->to_proxy);
    strings argv = {0};
    if (!check_loadable(proxy_client_setup_path(), err)) return false;
    PUSH(&argv, "aasm-netns");
    if (transparent) PUSH(&argv, ARGUMENT_TRANSPARENT);
    if (proxy->filters_interfaces) PUSH(&argv, ARGUMENT_FILTER);
    proxy->has_ipv6 = network_names_ipv6(network);
    proxy->has_socket_source = network->published.count;
    if (proxy->has_ipv6) PUSH(&argv, ARGUMENT_IPV6);
    if (proxy->has_socket_source) PUSH(&argv, ARGUMENT_STAY);
    EACH (port, &network->host_ports) PUSH(&argv, text_format("%u", *port));
    PUSH(&argv, NULL);
    return spawn_service(proxy_client_setup_path(), argv.items, to_proxy, sandbox, &proxy->setup, err);
}

bool proxy_client_attach(struct proxy_client *proxy, const struct network_spec *network, int sandbox,
                         bool transparent, struct error *err) {
    proxy->ready = start_setup(proxy, network, sandbox, transparent, err) &&
                   await_message(proxy, PROXY_MSG_READY, &proxy->gateway, err);
    return proxy->ready;
}

bool proxy_client_send(const struct proxy_client *proxy, const struct proxy_msg *message, int fd) {
    struct pollfd channel = {proxy->channel, POLLOUT, 0};
    return TEMP_FAILURE_RETRY(poll(&channel, 1, PROXY_REPLY_SECONDS * 1000)) > 0 &&
           fd_send(proxy->channel, message, sizeof *message, fd);
}

void proxy_client_retire(struct proxy_client *proxy, struct process *setup) {
    process_kill(&proxy->spent);
    proxy->spent = *setup;
    *setup = (struct process){0};
}

/* The proxy is serving connections, and cannot wait for aasm-netns itself. */
static bool forward_listeners(const struct proxy_client *proxy, int channel, struct error *err) {
    for (;;) {
        struct proxy_msg message;
        SCOPED_FD fd = -1;
        if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){channel, POLLIN, 0}, 1, PROXY_REPLY_SECONDS * 1000)) <=
                0 ||
            fd_receive(channel, &message, sizeof message, &fd) != sizeof message)
            return error_set(err, 0, "aasm-netns gave no answer");
        if (message.kind == PROXY_MSG_READY) return true;
        if (message.kind != PROXY_MSG_LISTENER)
            return error_set(err, 0, "aasm-netns: %.900s", message.error.text);
        if (!proxy_client_send(proxy, &message, fd)) return error_set(err, errno, "hand the proxy a socket");
    }
}

static bool run_extension(struct proxy_client *proxy, const char *what, int sandbox, struct process *setup,
                          int *channel, struct error *err) {
    const char *const argv[] = {"aasm-netns", ARGUMENT_EXTEND, what, NULL};
    SCOPED_FD theirs = -1;
    if (!make_channel(channel, &theirs, err)) return false;
    const struct spawn_fd fds[] = {{theirs, STDIN_FILENO},
                                   {sandbox, STDOUT_FILENO},
                                   {STDERR_FILENO, STDERR_FILENO},
                                   {proxy->gateway, GATEWAY_SOCKET}};
    if (!spawn(&(struct spawn){proxy_client_setup_path(), argv, .fds = fds, .fd_count = COUNT(fds),
                               .flags = SPAWN_SERVICE},
               setup, err))
        return false;
    fd_drop(&theirs);
    if (forward_listeners(proxy, *channel, err)) return true;
    process_kill(setup);
    return false;
}

static bool add_ipv6(struct proxy_client *proxy, int sandbox, struct error *err) {
    struct process setup;
    SCOPED_FD channel = -1;
    if (!run_extension(proxy, ARGUMENT_IPV6, sandbox, &setup, &channel, err))
        return error_wrap(err, "give the run IPv6");
    proxy_client_retire(proxy, &setup);
    return proxy->has_ipv6 = true;
}

/* It takes the place of the first, which has exited, in the sandbox's count of processes. */
static bool add_socket_source(struct proxy_client *proxy, int sandbox, struct error *err) {
    struct process setup;
    SCOPED_FD channel = -1;
    if (!run_extension(proxy, ARGUMENT_STAY, sandbox, &setup, &channel, err))
        return error_wrap(err, "open a way into the sandbox");
    process_kill(&proxy->setup);
    proxy->setup = setup;
    proxy->has_socket_source =
        proxy_client_send(proxy, &(struct proxy_msg){.kind = PROXY_MSG_SOCKET_SOURCE}, channel);
    return proxy->has_socket_source || error_set(err, errno, "hand the proxy a socket");
}

/* With no gateway, clients name an IPv6 address to the proxy, and need no route. */
bool proxy_client_extend(struct proxy_client *proxy, const struct network_spec *network, int sandbox,
                         struct error *err) {
    if (!proxy->has_ipv6 && proxy->gateway >= 0 && network_names_ipv6(network) &&
        !add_ipv6(proxy, sandbox, err))
        return false;
    return proxy->has_socket_source || !network->published.count || add_socket_source(proxy, sandbox, err);
}

static bool send_listener(int to_proxy, enum listener_kind kind, int fd) {
    const struct proxy_msg listener = {.kind = PROXY_MSG_LISTENER, .value = kind},
                           last = {.kind = PROXY_MSG_READY};
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0) return false;
    return fd_send(to_proxy, &listener, sizeof listener, fd) && fd_send(to_proxy, &last, sizeof last, -1);
}

bool proxy_client_add_listener(struct proxy_client *proxy, enum listener_kind kind, int fd,
                               struct error *err) {
    SCOPED_FD to_proxy = fd_take(&proxy->to_proxy);
    SCOPED_FD none = -1;
    /* If the proxy has exited already, its reason is the next message. */
    if (!send_listener(to_proxy, kind, fd) && errno != EPIPE && errno != ECONNRESET)
        return error_set(err, errno, "hand the proxy its listening socket");
    return proxy->ready = await_message(proxy, PROXY_MSG_READY, &none, err);
}

bool proxy_client_open_fd_channel(struct proxy_client *proxy, struct error *err) {
    SCOPED_FD theirs = -1;
    if (proxy->fd_channel >= 0) return true;
    return make_channel(&proxy->fd_channel, &theirs, err) &&
           proxy_client_add_listener(proxy, LISTENER_FD_CHANNEL, theirs, err);
}

static void deliver(const struct proxy_client *proxy, const struct proxy_msg *message) {
    if (proxy->on_message) proxy->on_message(proxy->owner, message);
}

/* The proxy parses the sandbox's bytes, so it may have been subverted, and what it sends is checked. */
static bool sanitize(struct egress_event *event) {
    event->destination[sizeof event->destination - 1] = event->detail[sizeof event->detail - 1] = '\0';
    event->request[sizeof event->request - 1] = event->grant[sizeof event->grant - 1] = '\0';
    return event->subject < SUBJECT_COUNT && event->verdict < VERDICT_COUNT;
}

static bool sanitize_question(struct endpoint *to) {
    char text[ENDPOINT_TEXT_SIZE];
    to->name[MAX_HOST_NAME] = '\0';
    endpoint_text(to, text);
    return endpoint_parse(text, strlen(text), 0, to) && to->port;
}

static void disconnect(struct proxy_client *proxy, bool answered) {
    struct proxy_msg failure = {.kind = PROXY_MSG_FAILED};
    bool is_child = proxy->proxy.pid;
    fd_drop(&proxy->channel);
    int status = process_kill(&proxy->proxy);
    if (!proxy->ready || proxy->finished) return;
    if (!answered)
        error_set(&failure.error, 0, "stopped answering");
    else if (!is_child)
        error_set(&failure.error, 0, "ended");
    else if (WIFSIGNALED(status))
        error_set(&failure.error, 0, "died of signal %d", WTERMSIG(status));
    else
        error_set(&failure.error, 0, "exited with status %d", WEXITSTATUS(status));
    deliver(proxy, &failure);
}

/* A container's proxy is not our child, and its monitor may have the channel open too. */
void proxy_client_abort(struct proxy_client *proxy) {
    if (proxy->channel < 0) return;
    shutdown(proxy->channel, SHUT_RDWR);
    disconnect(proxy, false);
}

void proxy_client_receive(struct proxy_client *proxy) {
    struct proxy_msg message;
    SCOPED_FD attached = -1;
    if (!receive(proxy, &message, &attached)) {
        disconnect(proxy, true);
    } else if (message.kind == PROXY_MSG_LOGIN && proxy->on_login) {
        proxy->on_login(proxy->owner, attached, message.value);
    } else if (message.kind == PROXY_MSG_FINISHED) {
        proxy->finished = true;
        disconnect(proxy, true);
    } else if (message.kind == PROXY_MSG_TOTALS || message.kind == PROXY_MSG_APPLIED ||
               (message.kind == PROXY_MSG_QUESTION && sanitize_question(&message.question)) ||
               (message.kind == PROXY_MSG_EVENT && sanitize(&message.event))) {
        deliver(proxy, &message);
    }
}

void proxy_client_end(struct proxy_client *proxy) {
    const struct proxy_msg finish = {.kind = PROXY_MSG_FINISH};
    int64_t deadline = clock_milliseconds() + FINISH_SECONDS * 1000L;
    fd_drop(&proxy->to_proxy);
    if (proxy->ready && proxy->channel >= 0) {
        send(proxy->channel, &finish, sizeof finish, MSG_NOSIGNAL | MSG_DONTWAIT);
        for (int64_t left; proxy->channel >= 0 && (left = deadline - clock_milliseconds()) > 0;)
            if (await_channel(proxy, (int)left)) proxy_client_receive(proxy);
    }
    if (proxy->channel >= 0) disconnect(proxy, false);
    fd_drop(&proxy->fd_channel);
    fd_drop(&proxy->gateway);
    process_kill(&proxy->setup);
    process_kill(&proxy->spent);
}
