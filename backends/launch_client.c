#include "backends/launch_client.h"

#include "backends/launch/protocol.h"
#include "base/fd.h"
#include "base/install.h"
#include "base/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

const char *launcher_path(void) { return install_path("libexec/aasm/aasm-launch"); }

static bool spawn_launcher(struct launched *tree, bool share_network, struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    SCOPED_FD ours = ends[0];
    SCOPED_FD theirs = ends[1];
    const char *const argv[] = {"aasm-launch", text_format("%d", theirs),
                                share_network ? SHARE_NETWORK_ARGUMENT : NULL, NULL};
    if (fcntl(theirs, F_SETFD, 0) < 0) return error_set(err, errno, "pass on a socket");
    /* The program's environment travels in the plan, where it cannot affect the launcher. */
    if (!spawn_program(launcher_path(), argv, &tree->launcher, err)) return false;
    tree->channel = fd_take(&ours);
    return true;
}

void launched_begin(struct launched *tree, bool share_network) {
    *tree = (struct launched){.channel = -1, .init = -1, .listener.fd = -1, .gateway = GATEWAY_NONE};
    if (!spawn_launcher(tree, share_network, &tree->failure)) tree->channel = -1;
}

/* If the peer exits with a message unread, one call fails. What it sent before that is still queued. */
static ssize_t receive(const struct launched *tree, struct message *message, int *fd) {
    ssize_t got = fd_receive(tree->channel, message, sizeof *message, fd);
    return got < 0 && errno == ECONNRESET ? fd_receive(tree->channel, message, sizeof *message, fd) : got;
}

/* False, with the reason in `message`, if none came. */
static bool hear_setup(struct launched *tree, int *terminal, struct message *message) {
    int fd = -1;
    ssize_t got = receive(tree, message, &fd);
    if (got != sizeof *message)
        return error_set(&message->error, got < 0 ? errno : 0,
                         "the launcher ended before it reported a start");
    if (message->kind == MESSAGE_TREE) tree->init = fd;
    if (message->kind == MESSAGE_TERMINAL) *terminal = fd;
    if (message->kind == MESSAGE_LISTENER) tree->listener.fd = fd;
    return true;
}

static bool ends_setup(const struct message *message) { return message->kind > MESSAGE_LISTENER; }

/* If init failed first, that is why the network did, and is the better reason to give. */
static void prefer_failure_of_init(struct launched *tree, int *terminal, struct error *err) {
    struct message message;
    while (poll(&(struct pollfd){tree->channel, POLLIN, 0}, 1, 0) > 0 && hear_setup(tree, terminal, &message))
        if (message.kind == MESSAGE_REFUSED) *err = message.error;
}

static bool connect_network(struct launched *tree, const struct launch_network *network, int *terminal,
                            struct error *err) {
    const struct message up = {.kind = MESSAGE_NETWORK_UP};
    if (!gateway_attach(&tree->gateway, network->spec, tree->init, network->transparent, err)) {
        prefer_failure_of_init(tree, terminal, err);
        return false;
    }
    /* If init is gone, its reason is the next message. */
    send(tree->channel, &up, sizeof up, MSG_NOSIGNAL);
    return true;
}

/* Takes in descriptors until the message that ends the set-up. */
static bool await_outcome(struct launched *tree, const struct launch_network *network, int *terminal,
                          struct message *message) {
    if (network && !gateway_begin(&tree->gateway, network->spec, &message->error)) return false;
    do {
        if (!hear_setup(tree, terminal, message)) return false;
        if (network && message->kind == MESSAGE_TREE &&
            !connect_network(tree, network, terminal, &message->error))
            return false;
    } while (!ends_setup(message));
    return true;
}

static void reap_launcher(struct launched *tree) {
    if (tree->launcher) TEMP_FAILURE_RETRY(waitpid(tree->launcher, NULL, 0));
    tree->launcher = 0;
}

void launched_end(struct launched *tree) {
    struct message unused;
    SCOPED_FD terminal = -1;
    siginfo_t ended;
    /* An init that is still waiting for a plan gives up, and its pidfd is among the messages. */
    if (tree->init < 0 && tree->channel >= 0 && shutdown(tree->channel, SHUT_WR) == 0)
        while (hear_setup(tree, &terminal, &unused)) continue;
    reap_launcher(tree);
    /* Init cannot be reaped until every other process in its namespace is gone. */
    if (tree->init >= 0 && syscall(SYS_pidfd_send_signal, tree->init, SIGKILL, NULL, 0) == 0)
        TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)tree->init, &ended, WEXITED | __WALL));
    fd_drop(&tree->init);
    fd_drop(&tree->channel);
    fd_drop(&tree->listener.fd);
    gateway_end(&tree->gateway);
}

static bool send_plan(const struct launched *tree, const struct launch_plan *plan, struct error *err) {
    struct message message = {.kind = MESSAGE_PLAN};
    *err = tree->failure;
    if (tree->channel < 0) return false;
    SCOPED_FD sealed = bytes_seal(plan_encode(plan));
    /* A launcher that has gone already has left its reason behind. */
    return (sealed >= 0 && (fd_send(tree->channel, &message, sizeof message, sealed) || errno == EPIPE ||
                            errno == ECONNRESET)) ||
           error_set(err, errno, "hand over the plan");
}

struct start launched_start(struct launched *tree, const struct launch_plan *plan,
                            const struct launch_network *network) {
    struct start start = {.result = START_SETUP_FAILED, .terminal = -1};
    struct message outcome;
    if (!send_plan(tree, plan, &outcome.error) ||
        !await_outcome(tree, plan->networked ? network : NULL, &start.terminal, &outcome))
        outcome.kind = MESSAGE_REFUSED;
    reap_launcher(tree);
    start.error = outcome.error;
    if (outcome.kind == MESSAGE_STARTED) start.result = START_RUNNING;
    if (outcome.kind == MESSAGE_EXEC_FAILED)
        start.result = outcome.error.errnum == ENOENT ? START_NOT_FOUND : START_NOT_EXECUTABLE;
    if (start.result != START_RUNNING) {
        launched_end(tree);
        fd_drop(&start.terminal);
    }
    return start;
}

static struct tree_event hear_init(struct launched *tree) {
    struct message message;
    SCOPED_FD none = -1;
    ssize_t got = receive(tree, &message, &none);
    if (got == sizeof message && message.kind == MESSAGE_STOPPED)
        return (struct tree_event){TREE_STOPPED, message.value};
    launched_end(tree);
    /* If init died without a word, the kernel killed the program along with it. */
    return (struct tree_event){TREE_ENDED, got == sizeof message ? message.value : W_EXITCODE(0, SIGKILL)};
}

struct tree_event launched_wait(struct launched *tree, struct pollfd *others, size_t count) {
    enum { CHANNEL, LISTENER, PROXY, OWN };
    struct pollfd sources[OWN + MAX_WAIT_OTHERS] = {
        {tree->channel, POLLIN, 0}, {tree->listener.fd, POLLIN, 0}, {tree->gateway.channel, POLLIN, 0}};
    for (size_t i = 0; i < count; i++) sources[OWN + i] = others[i];
    if (TEMP_FAILURE_RETRY(poll(sources, OWN + count, -1)) < 0) {
        launched_end(tree);
        return (struct tree_event){TREE_ENDED, W_EXITCODE(0, SIGKILL)};
    }
    for (size_t i = 0; i < count; i++) others[i].revents = sources[OWN + i].revents;
    if (sources[LISTENER].revents & POLLIN)
        listener_answer(&tree->listener);
    else if (sources[LISTENER].revents)
        fd_drop(&tree->listener.fd);
    if (sources[PROXY].revents) gateway_hear(&tree->gateway);
    return sources[CHANNEL].revents ? hear_init(tree) : (struct tree_event){TREE_UNCHANGED, 0};
}

void launched_order(const struct launched *tree, enum tree_order order, int signal) {
    static const enum message_kind kinds[] = {
        [ORDER_SIGNAL_PROGRAM] = MESSAGE_SIGNAL_PROGRAM,
        [ORDER_SIGNAL_GROUP] = MESSAGE_SIGNAL_GROUP,
        [ORDER_RESUME_FOREGROUND] = MESSAGE_RESUME_FOREGROUND,
        [ORDER_RESUME_BACKGROUND] = MESSAGE_RESUME_BACKGROUND,
    };
    struct message message = {.kind = kinds[order], .value = signal};
    /* It can only fail once init is gone, which the next wait reports. */
    send(tree->channel, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}
