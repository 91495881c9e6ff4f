#include "backends/launch_client.h"

#include "backends/launch/protocol.h"
#include "base/fd.h"
#include "base/install.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

const char *launcher_path(void) { return install_path("libexec/aasm/aasm-launch"); }

static int seal_plan(const struct launch_plan *plan) {
    struct bytes encoded = plan_encode(plan);
    SCOPED_FD fd = memfd_create("aasm-plan", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || !fd_write_all(fd, encoded.data, encoded.length) ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return -1;
    return fd_take(&fd);
}

struct spawning {
    const char *path;
    char *argv[3];
    int failure;
};

/* With no environment: the program's own travels in the plan, where it cannot affect the launcher. */
static int become_launcher(void *argument) {
    struct spawning *spawning = argument;
    execve(spawning->path, spawning->argv, (char *[]){NULL});
    spawning->failure = errno;
    return STATUS_REFUSED;
}

/* Not posix_spawn, which leaves two signals ignored that the program would inherit. */
static bool spawn_launcher(struct launched *tree, struct error *err) {
    static max_align_t stack[1024];
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    SCOPED_FD ours = ends[0];
    SCOPED_FD theirs = ends[1];
    struct spawning spawning = {.path = launcher_path(), .argv = {"aasm-launch", text_format("%d", theirs)}};
    pid_t pid = fcntl(theirs, F_SETFD, 0) < 0 ? -1
                                              : clone(become_launcher, stack + COUNT(stack),
                                                      CLONE_VM | CLONE_VFORK | SIGCHLD, &spawning);
    if (pid > 0) tree->launcher = pid;
    if (pid < 0 || spawning.failure)
        return error_set(err, pid < 0 ? errno : spawning.failure, "start %s", spawning.path);
    tree->channel = fd_take(&ours);
    return true;
}

void launched_begin(struct launched *tree) {
    *tree = (struct launched){.channel = -1, .init = -1, .listener.fd = -1};
    spawn_launcher(tree, &tree->failure);
}

/* If the peer exits with a message unread, one call fails. What it sent before that is still queued. */
static ssize_t receive(const struct launched *tree, struct message *message, int *fd) {
    ssize_t got = fd_receive(tree->channel, message, sizeof *message, fd);
    return got < 0 && errno == ECONNRESET ? fd_receive(tree->channel, message, sizeof *message, fd) : got;
}

/* Takes in descriptors until the message that ends the set-up. */
static bool await_outcome(struct launched *tree, int *terminal, struct message *message) {
    for (;;) {
        int fd = -1;
        ssize_t got = receive(tree, message, &fd);
        if (got != sizeof *message)
            return error_set(&message->error, got < 0 ? errno : 0,
                             "the launcher ended before it reported a start");
        if (message->kind == MESSAGE_TREE)
            tree->init = fd;
        else if (message->kind == MESSAGE_TERMINAL)
            *terminal = fd;
        else if (message->kind == MESSAGE_LISTENER)
            tree->listener.fd = fd;
        else
            return true;
    }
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
        while (await_outcome(tree, &terminal, &unused)) continue;
    reap_launcher(tree);
    /* Init cannot be reaped until every other process in its namespace is gone. */
    if (tree->init >= 0 && syscall(SYS_pidfd_send_signal, tree->init, SIGKILL, NULL, 0) == 0)
        TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)tree->init, &ended, WEXITED | __WALL));
    fd_drop(&tree->init);
    fd_drop(&tree->channel);
    fd_drop(&tree->listener.fd);
}

static bool send_plan(const struct launched *tree, const struct launch_plan *plan, struct error *err) {
    struct message message = {.kind = MESSAGE_PLAN};
    *err = tree->failure;
    if (tree->channel < 0) return false;
    SCOPED_FD sealed = seal_plan(plan);
    /* A launcher that has gone already has left its reason behind. */
    return (sealed >= 0 && (fd_send(tree->channel, &message, sizeof message, sealed) || errno == EPIPE ||
                            errno == ECONNRESET)) ||
           error_set(err, errno, "hand over the plan");
}

struct start launched_start(struct launched *tree, const struct launch_plan *plan) {
    struct start start = {.result = START_SETUP_FAILED, .terminal = -1};
    struct message outcome;
    if (!send_plan(tree, plan, &outcome.error) || !await_outcome(tree, &start.terminal, &outcome))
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
    enum { CHANNEL, LISTENER, OWN };
    struct pollfd sources[OWN + MAX_WAIT_OTHERS] = {{tree->channel, POLLIN, 0},
                                                    {tree->listener.fd, POLLIN, 0}};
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
