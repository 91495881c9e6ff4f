#include "backends/linux/launch_client.h"

#include "backends/linux/launch/protocol.h"
#include "backends/linux/verify.h"
#include "base/fd.h"
#include "base/os/descendants.h"
#include "base/os/install.h"
#include "base/os/proc.h"
#include "base/os/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { LAST_WORD_MILLISECONDS = 100 };

const char *launcher_path(void) { return install_path("libexec/aasm/aasm-launch"); }

bool launcher_suits(const struct launch_options *options) {
    return (options->no_namespaces || !options->share_network) && !options->ceilings.root;
}

static bool spawn_launcher(struct launched *tree, const struct launch_options *options, struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    SCOPED_FD ours = ends[0];
    SCOPED_FD theirs = ends[1];
    strings argv = {0};
    EACH (word, &options->wrapper) PUSH(&argv, *word);
    PUSH(&argv, tree->wrapped ? launcher_path() : "aasm-launch");
    PUSH(&argv, text_format("%d", tree->wrapped ? STDIN_FILENO : theirs));
    if (tree->wrapped) PUSH(&argv, WRAPPED_ARGUMENT);
    if (options->share_network) PUSH(&argv, SHARE_NETWORK_ARGUMENT);
    if (options->ceilings.root) PUSH(&argv, IN_GROUP_ARGUMENT);
    if (options->no_namespaces) PUSH(&argv, NO_NAMESPACES_ARGUMENT);
    PUSH(&argv, NULL);
    VEC(struct spawn_fd) fds = {0};
    strings inherited = {0};
    if (!tree->wrapped && !directory_names("/proc/self/fd", SIZE_MAX - 1, &inherited))
        return error_set_code(err, ERROR_PROC, errno, "list /proc/self/fd");
    EACH (name, &inherited) {
        int fd = (int)strtol(*name, NULL, 10);
        if (fd == theirs || fcntl(fd, F_GETFD) == 0) PUSH(&fds, (struct spawn_fd){fd, fd});
    }
    for (int fd = 0; fd <= STDERR_FILENO && tree->wrapped; fd++)
        PUSH(&fds, (struct spawn_fd){fd < STDERR_FILENO ? theirs : fd, fd});
    /* Should init be killed, what it leaves comes to us. */
    if (options->no_namespaces && prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return error_set(err, errno, "become a subreaper");
    /* The program's environment travels in the plan, where it cannot affect the launcher. */
    const struct spawn request = {tree->wrapped ? argv.items[0] : launcher_path(), argv.items,
                                  .fds = fds.items, .fd_count = fds.count,
                                  .flags = tree->wrapped ? SPAWN_SETSID : SPAWN_BLOCK_SIGNALS};
    if (!spawn(&request, &tree->launcher, err)) return false;
    tree->channel = fd_take(&ours);
    return true;
}

void launched_begin(struct launched *tree, const struct launch_options *options) {
    *tree = (struct launched){.no_namespaces = options->no_namespaces,
                              .wrapped = options->wrapper.count,
                              .own_filters = UINT64_MAX,
                              .channel = -1,
                              .init = -1,
                              .held = -1,
                              .trace_buffer = -1,
                              .network = -1,
                              .listener.fd = -1,
                              .proxy = PROXY_CLIENT_NONE,
                              .group = GROUP_NONE,
                              .watchdog = WATCHDOG_NONE};
    if (!spawn_launcher(tree, options, &tree->failure)) tree->channel = -1;
}

/* False, with the reason in `message`, if none came. */
static bool receive_setup(struct launched *tree, int *terminal, struct message *message) {
    int fd = -1;
    ssize_t got = fd_receive(tree->channel, message, sizeof *message, &fd);
    if (got != sizeof *message)
        return error_set(&message->error, got < 0 ? errno : 0,
                         "the launcher ended before it reported a start");
    if (message->kind == MESSAGE_INIT) tree->init = fd;
    if (message->kind == MESSAGE_NETWORK) tree->network = fd;
    if (message->kind == MESSAGE_TERMINAL) *terminal = fd;
    if (message->kind == MESSAGE_LISTENER) tree->listener.fd = fd;
    if (message->kind == MESSAGE_TRACE_BUFFER) tree->trace_buffer = fd;
    if (message->kind == MESSAGE_HELD) tree->held = fd;
    return true;
}

static bool ends_setup(const struct message *message) { return message->kind > MESSAGE_HELD; }

/* If init failed first, that is why the next step did, and is the better reason to give. */
static void prefer_failure_of_init(struct launched *tree, int *terminal, struct error *err) {
    struct message message;
    while (poll(&(struct pollfd){tree->channel, POLLIN, 0}, 1, LAST_WORD_MILLISECONDS) > 0 &&
           receive_setup(tree, terminal, &message))
        if (message.kind == MESSAGE_REFUSED) *err = message.error;
}

static bool await_descriptor(struct launched *tree, const int *wanted, int *terminal,
                             struct message *message) {
    while (*wanted < 0)
        if (!receive_setup(tree, terminal, message) || ends_setup(message)) return false;
    return true;
}

/* A launcher that has gone already has left its reason behind, as the next message. */
static bool hand_over(const struct launched *tree, enum message_kind kind, int fd) {
    const struct message message = {.kind = kind};
    return fd_send(tree->channel, &message, sizeof message, fd) || errno == EPIPE || errno == ECONNRESET;
}

static struct watched_tree watched(const struct launched *tree) {
    return (struct watched_tree){tree->channel, tree->init, &tree->group, tree->no_namespaces};
}

/* Before the plan is sent, so that the program cannot start without them. */
static bool impose_ceilings(struct launched *tree, const struct ceilings *ceilings, int *terminal,
                            struct message *message) {
    struct error *err = &message->error;
    if (ceilings->root) {
        if (!group_create(ceilings->root, &ceilings->group, tree->launcher.pid, &tree->group, err))
            return false;
        if (!hand_over(tree, MESSAGE_GROUP, tree->group.fd))
            return error_set(err, errno, "hand over the cgroup");
    }
    return (!ceilings->time.wall_seconds && !ceilings->time.cpu_seconds) ||
           (await_descriptor(tree, &tree->init, terminal, message) &&
            watchdog_start(&tree->watchdog, &ceilings->time, watched(tree), err));
}

static bool send_plan(const struct launched *tree, const struct launch_plan *plan, struct error *err) {
    SCOPED_FD sealed = bytes_seal(launch_plan_encode(plan));
    bool sent = sealed >= 0 && hand_over(tree, MESSAGE_PLAN, sealed);
    for (int fd = 0; fd < STDERR_FILENO && tree->wrapped; fd++)
        sent = sent && hand_over(tree, MESSAGE_DESCRIPTOR, fd);
    EACH (fd, &plan->kept_fds)
        sent = sent && (!tree->wrapped || hand_over(tree, MESSAGE_DESCRIPTOR, (int)*fd));
    return sent || error_set(err, errno, "hand over the plan");
}

/* The plan holds the certificate of the run's authority, so here the proxy has to come first. */
static bool complete_trust(struct launched *tree, const struct launch_options *options, struct error *err) {
    const char *authority = NULL;
    if (!proxy_client_begin(&tree->proxy, options->network, err) ||
        !proxy_client_authority(&tree->proxy, &authority, err))
        return false;
    trust_complete(options->trust, authority);
    return true;
}

static bool connect_network(struct launched *tree, const struct launch_options *options, int *terminal,
                            struct message *message) {
    struct error *err = &message->error;
    if (!options->trust && !proxy_client_begin(&tree->proxy, options->network, err)) return false;
    if (tree->no_namespaces)
        return options->proxy_listener
                   ? proxy_client_add_listener(&tree->proxy, LISTENER_EXPLICIT, *options->proxy_listener, err)
                   : proxy_client_open_fd_channel(&tree->proxy, err);
    if (!await_descriptor(tree, &tree->network, terminal, message)) return false;
    if (proxy_client_attach(&tree->proxy, options->network, tree->network, options->transparent, err))
        return hand_over(tree, MESSAGE_NETWORK_UP, -1) || error_set(err, errno, "release init");
    prefer_failure_of_init(tree, terminal, err);
    return false;
}

static void reap_launcher(struct launched *tree) { process_wait(&tree->launcher, NULL); }

static bool release(struct launched *tree, const struct outside *ours, const struct launch_plan *plan,
                    bool shares_network, int *terminal, struct error *err) {
    SCOPED_FD program = fd_take(&tree->held);
    if (!verify_program(program, ours, plan, shares_network, err)) {
        bool passed = error_wrap(err, "check the program's process from outside");
        prefer_failure_of_init(tree, terminal, err);
        return passed;
    }
    /* Until then it would count against RLIMIT_NPROC in the tree's user namespace. */
    if (!tree->no_namespaces) reap_launcher(tree);
    return hand_over(tree, MESSAGE_RELEASE, -1) || error_set(err, errno, "release the program");
}

static bool furnish(struct furnishing furnishing, struct error *err) {
    return !furnishing.run || furnishing.run(furnishing.argument, err);
}

static void pause_for(struct chore chore, enum moment moment) {
    if (chore.run) chore.run(chore.argument, moment);
}

/* Leaves in `message` the one that ends the set-up. */
static bool set_up(struct launched *tree, const struct launch_plan *plan,
                   const struct launch_options *options, int *terminal, struct message *message) {
    message->error = tree->failure;
    if (tree->channel < 0 || !impose_ceilings(tree, &options->ceilings, terminal, message) ||
        (plan->networked && options->trust && !complete_trust(tree, options, &message->error)) ||
        !furnish(options->before_plan, &message->error) || !send_plan(tree, plan, &message->error) ||
        !furnish(options->after_plan, &message->error) ||
        (plan->networked && !connect_network(tree, options, terminal, message)))
        return false;
    struct outside ours;
    if (!verify_prepare(&ours, tree->no_namespaces, &message->error)) return false;
    tree->own_filters = ours.filters;
    pause_for(options->meanwhile, MOMENT_PLANNED);
    do {
        if (!receive_setup(tree, terminal, message)) return false;
        if (message->kind != MESSAGE_HELD) continue;
        if (!release(tree, &ours, plan, options->share_network, terminal, &message->error)) return false;
        pause_for(options->meanwhile, MOMENT_RELEASED);
    } while (!ends_setup(message));
    if (message->kind == MESSAGE_STARTED) pause_for(options->meanwhile, MOMENT_STARTED);
    return true;
}

/* We may have other children, such as those of a shell that executed us. They have no filter that we lack. */
static bool is_of_tree(pid_t pid, void *argument) {
    const struct launched *tree = argument;
    long filters = proc_field(pid, "status", "Seccomp_filters:", 10);
    return pid != tree->proxy.proxy.pid && filters > 0 && (uint64_t)filters > tree->own_filters;
}

/* In namespaces, init cannot be reaped until every other process there is gone. */
static void reap_init(struct launched *tree) {
    siginfo_t ended = {0};
    if (watched_kill(watched(tree)))
        TEMP_FAILURE_RETRY(
            syscall(SYS_waitid, P_PIDFD, tree->init, &ended, WEXITED | __WALL, &tree->after.reaped));
    if (!tree->no_namespaces) return;
    if (ended.si_pid) process_forget(&tree->launcher);
    /* A wrapper ends with init, which is its child and not ours. */
    if (tree->wrapped) process_wait(&tree->launcher, &tree->after.reaped);
    if (tree->wrapped || (ended.si_pid && ended.si_code != CLD_EXITED)) descendants_end(is_of_tree, tree);
    reap_launcher(tree);
}

/* Once nothing of the program is left to add to them. */
static void take_records(struct launched *tree) {
    if (tree->trace_buffer >= 0) tree->trace = trace_read(tree->trace_buffer);
    fd_drop(&tree->trace_buffer);
    proxy_client_end(&tree->proxy);
}

void launched_end(struct launched *tree) {
    struct message unused;
    SCOPED_FD terminal = -1;
    /* An init that is still waiting for a plan gives up, and its pidfd is among the messages. */
    if (tree->init < 0 && tree->channel >= 0 && shutdown(tree->channel, SHUT_WR) == 0)
        while (receive_setup(tree, &terminal, &unused)) continue;
    if (!tree->no_namespaces) reap_launcher(tree);
    tree->after.limit_hit = watchdog_end(&tree->watchdog, tree->after.limit_hit);
    reap_init(tree);
    if (tree->group.fd >= 0) tree->after.usage = group_usage(&tree->group);
    group_remove(&tree->group);
    fd_drop(&tree->held);
    fd_drop(&tree->network);
    fd_drop(&tree->init);
    fd_drop(&tree->channel);
    fd_drop(&tree->listener.fd);
    take_records(tree);
}

struct start launched_start(struct launched *tree, const struct launch_plan *plan,
                            const struct launch_options *options) {
    struct start start = {.result = START_SETUP_FAILED, .terminal = -1};
    struct message outcome;
    if (!set_up(tree, plan, options, &start.terminal, &outcome)) outcome.kind = MESSAGE_REFUSED;
    start.error = outcome.error;
    if (outcome.kind == MESSAGE_STARTED) start.result = START_RUNNING;
    if (outcome.kind == MESSAGE_EXEC_FAILED)
        start.result = outcome.error.errnum == ENOENT ? START_NOT_FOUND : START_NOT_EXECUTABLE;
    if (start.result == START_RUNNING) return start;
    launched_end(tree);
    fd_drop(&start.terminal);
    uint64_t exhaustions = tree->after.usage.memory_exhaustions;
    const char *ceiling = exhaustions && exhaustions != GROUP_UNMEASURED  ? "max_memory_bytes"
                          : tree->after.limit_hit == LIMIT_HIT_WALL_CLOCK ? "max_wall_clock_seconds"
                          : tree->after.limit_hit == LIMIT_HIT_CPU        ? "max_cpu_seconds"
                                                                          : NULL;
    if (ceiling &&
        !error_set(&start.error, 0, "%s was reached before the program started; raise it", ceiling))
        start.result = START_SETUP_FAILED;
    return start;
}

/* `last` is NULL if init ended without a word, and so the program was killed. */
static struct tree_event conclude(struct launched *tree, const struct message *last) {
    /* Init takes a while to unmount everything, which need not hold up the receipt. */
    if (last && last->alone && tree->group.fd < 0 && !tree->watchdog.process.pid) {
        tree->after.reaped = last->reaped;
        take_records(tree);
    } else {
        launched_end(tree);
    }
    tree->after.status = last ? last->value : W_EXITCODE(0, SIGKILL);
    return (struct tree_event){TREE_ENDED, tree->after.status, tree->after.limit_hit == LIMIT_HIT_WALL_CLOCK};
}

static struct tree_event receive_from_init(struct launched *tree) {
    struct message message;
    SCOPED_FD none = -1;
    ssize_t got = fd_receive(tree->channel, &message, sizeof message, &none);
    if (got == sizeof message && message.kind == MESSAGE_STOPPED)
        return (struct tree_event){TREE_STOPPED, message.value, false};
    return conclude(tree, got == sizeof message ? &message : NULL);
}

struct tree_event launched_wait(struct launched *tree, struct pollfd *others, size_t count) {
    enum { CHANNEL, LISTENER, PROXY, WATCHDOG, OWN };
    struct pollfd sources[OWN + MAX_WAIT_OTHERS] = {{tree->channel, POLLIN, 0},
                                                    {tree->listener.fd, POLLIN, 0},
                                                    {tree->proxy.channel, POLLIN, 0},
                                                    {tree->watchdog.verdict, 0, 0}};
    for (size_t i = 0; i < count; i++) sources[OWN + i] = others[i];
    if (TEMP_FAILURE_RETRY(poll(sources, OWN + count, -1)) < 0) return conclude(tree, NULL);
    for (size_t i = 0; i < count; i++) others[i].revents = sources[OWN + i].revents;
    if (sources[LISTENER].revents & POLLIN)
        listener_answer(&tree->listener);
    else if (sources[LISTENER].revents)
        fd_drop(&tree->listener.fd);
    if (sources[PROXY].revents) proxy_client_receive(&tree->proxy);
    /* Whether it has done its work or was killed, the tree does not go on without it. */
    if (sources[WATCHDOG].revents) {
        tree->after.limit_hit = watchdog_end(&tree->watchdog, LIMIT_HIT_UNWATCHED);
        watched_kill(watched(tree));
    }
    return sources[CHANNEL].revents ? receive_from_init(tree) : (struct tree_event){TREE_UNCHANGED, 0, false};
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
