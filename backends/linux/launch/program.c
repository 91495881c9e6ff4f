/* The last steps before the program is executed. */
#include "backends/linux/launch/launch.h"
#include "base/os/process.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/syscall.h>

bool enter_workdir(struct launch *launch, struct error *err) {
    return chdir(launch->plan.workdir) == 0 || error_set(err, errno, "%s", launch->plan.workdir);
}

bool seal_descriptors(struct launch *launch, struct error *err) {
    if (close_range(STDERR_FILENO + 1, INT_MAX, CLOSE_RANGE_CLOEXEC) < 0)
        return error_set(err, errno, "close_range");
    EACH (fd, &launch->plan.kept_fds)
        if (fcntl((int)*fd, F_SETFD, 0) < 0) return error_set(err, errno, "keep descriptor %u", *fd);
    return true;
}

/* An aligned copy. One that is too long comes out empty, which the kernel rejects. */
static struct sock_fprog program_of(struct bytes code) {
    size_t length = code.length / sizeof(struct sock_filter);
    if (length > BPF_MAXINSNS) return (struct sock_fprog){0};
    return (struct sock_fprog){(unsigned short)length,
                               memcpy(arena_alloc(code.length, 1), code.data, code.length)};
}

static int load(const struct sock_fprog *program, unsigned flags) {
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program);
}

bool load_built_in_filter(struct launch *launch, struct error *err) {
    struct sock_fprog program = program_of(launch->plan.built_in_filter);
    /* A signal must not restart a call that is already being carried out. */
    SCOPED_FD listener =
        load(&program, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    if (listener < 0 && (errno != EBUSY || launch->plan.mediated)) return error_set(err, errno, "seccomp");
    /* A process can have only one listener, and an outer sandbox holds it. */
    program = program_of(launch->plan.filter_without_listener);
    if (listener < 0 && load(&program, 0) < 0) return error_set(err, errno, "seccomp");
    /* Init receives from it, and both it and the supervisor answer. */
    bool sent = fd_send(launch->link, "", 1, listener) &&
                (listener < 0 || send_message(launch, MESSAGE_LISTENER, 0, listener));
    return sent || error_set(err, errno, "send the listener");
}

bool ask_for_check(struct launch *launch, struct error *err) {
    SCOPED_FD self = pidfd_of(getpid());
    return (self >= 0 && send_message(launch, MESSAGE_PROGRAM, 0, self)) ||
           error_set(err, errno, "send a pidfd");
}

/* In init. If the program's process has failed, no answer will come, and its reason is given instead. */
bool await_check(struct launch *launch, struct error *err) {
    struct pollfd sources[] = {{launch->link, POLLIN, 0}, {launch->channel, POLLIN, 0}};
    struct message answer;
    if (poll(sources, COUNT(sources), -1) < 0) return error_set(err, errno, "poll");
    if (sources[0].revents) return true;
    if (read(launch->channel, &answer, sizeof answer) != sizeof answer || answer.kind != MESSAGE_RELEASE)
        return error_set(err, 0, "it did not pass");
    return true;
}

bool await_init(struct launch *launch, struct error *err) {
    char byte = 0;
    return read(launch->link, &byte, 1) == 1 || error_set(err, 0, "it gave up");
}

bool restore_process(struct launch *launch, struct error *err) {
    sigset_t none;
    sigemptyset(&none);
    /* If the exec fails and the policy denies exit as well, a fault is the only way left to end. */
    if (signal(SIGSEGV, SIG_DFL) == SIG_ERR) return error_set(err, errno, "SIGSEGV");
    if (setrlimit(RLIMIT_NOFILE, &launch->open_files) < 0) return error_set(err, errno, "descriptor limit");
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0 || error_set(err, errno, "signal mask");
}

/* Soft equals hard, or the program could raise it again. A limit that is lower already stays. */
static bool set_limit(const struct process_limit *limit, struct error *err) {
    struct rlimit now;
    if (getrlimit(limit->resource, &now) < 0) return error_set(err, errno, "read limit %u", limit->resource);
    /* The soft limit on descriptors is a default that programs are expected to raise. */
    rlim_t before = limit->resource == RLIMIT_NOFILE ? now.rlim_max : now.rlim_cur;
    rlim_t value = limit->value < before ? limit->value : before;
    return setrlimit(limit->resource, &(struct rlimit){value, value}) == 0 ||
           error_set(err, errno, "set limit %u", limit->resource);
}

bool set_limits(struct launch *launch, struct error *err) {
    EACH (limit, &launch->plan.limits)
        if (!set_limit(limit, err)) return false;
    return true;
}

bool limit_processes(struct launch *launch, struct error *err) {
    EACH (limit, &launch->plan.limits)
        if (limit->resource == RLIMIT_NPROC && !set_limit(limit, err)) return false;
    return true;
}

bool load_policy_filter(struct launch *launch, struct error *err) {
    if (!launch->plan.policy_filter.length) return true;
    struct sock_fprog program = program_of(launch->plan.policy_filter);
    return load(&program, 0) == 0 || error_set(err, errno, "seccomp");
}
