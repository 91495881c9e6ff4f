#include "backends/linux/file_mediator/execs.h"

#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/nested_landlock.h"
#include "backends/linux/seccomp/built_in.h"
#include "base/fd.h"
#include "base/number.h"
#include "base/os/descendants.h"
#include "base/os/proc.h"
#include "base/os/process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

enum { MEMORY_DEVICES_MAJOR = 1, NO_TREE = -1 };

exec_list execs;

struct mediated_exec *execs_find_leader(pid_t pid) {
    EACH (exec, &execs)
        if (exec->has_leader && exec->leader == pid) return exec;
    return NULL;
}

bool execs_is_starting(pid_t pid) {
    EACH (exec, &execs)
        if (exec->link >= 0 && getsid(pid) == exec->leader) return true;
    return false;
}

/* The caller's descriptor that a path such as /dev/stdout names, or -1. */
static int descriptor_named(const char *path) {
    static const char *const standard[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr", NULL};
    const char *digits = text_after(path, "/dev/fd/");
    uint64_t number = 0;
    if (!digits) digits = text_after(path, "/proc/self/fd/");
    return digits && number_parse(digits, INT_MAX, &number) ? (int)number : words_find(standard, path);
}

/* Pipes and the likes of /dev/null need no help. */
static bool is_given(int file, int flags) {
    struct stat status;
    if (fstat(file, &status) < 0) return false;
    bool is_terminal = S_ISCHR(status.st_mode) && major(status.st_rdev) != MEMORY_DEVICES_MAJOR,
         reads = (flags & O_ACCMODE) != O_WRONLY, writes = flags & (O_ACCMODE | O_TRUNC);
    return (S_ISREG(status.st_mode) || is_terminal) &&
           inherited_files_include(file_mediator.exec->files, COUNT(file_mediator.exec->files), &status,
                                   reads, writes);
}

/* A launch has Landlock rules for its descriptors. An exec cannot: a rule that is added to the ruleset would
 * stay for every later exec. Where our own domain has none either, the caller gets a duplicate, as on the
 * BSDs. */
int execs_reopen(struct call *call) {
    const struct seccomp_data *data = &call->notif.request.data;
    const struct call_rule *rule = built_in_rule(RULE_GROUP(RULES_OPENS), data);
    if (!rule || rule->action != RULE_REDIRECT) return CONTINUE;
    int flags = notif_int(&call->notif, data->nr == SYS_openat ? 2 : 1);
    const char *path = caller_string(call, call_glance(call).path);
    if (!path || flags & (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_EXCL)) return CONTINUE;
    int number = descriptor_named(path);
    if (number < 0 && !text_after(path, "/dev/pts/")) return CONTINUE;
    SCOPED_FD file =
        number < 0 ? fd_open_exact(AT_FDCWD, path)
                   : openat(file_mediator.proc, caller_descriptor_entry(call, number), O_PATH | O_CLOEXEC);
    if (!is_given(file, flags) || nested_landlock_identify(call) || call->landlock_domain) return CONTINUE;
    call->flags = (unsigned)flags;
    int opened = open_without_blocking(file, flags);
    if (opened >= 0 || number < 0) return close_and_answer(call, opened);
    SCOPED_FD process = pidfd_of(caller_process(call));
    return close_and_answer(call, (int)syscall(SYS_pidfd_getfd, process, number, 0));
}

/* 0 for a process of the run's program, and the leader's id for one of an exec. A leader adopts its orphans.
 */
static pid_t tree_of(pid_t pid) {
    for (pid_t at = pid, parent = 0; (parent = (pid_t)proc_field(at, "status", "PPid:", 10)) > 0; at = parent)
        if (parent == getpid()) return !execs_find_leader(at) ? 0 : at == pid ? NO_TREE : at;
    return NO_TREE;
}

static bool is_in_another_tree(pid_t pid, pid_t senders) {
    pid_t tree = tree_of(pid);
    return tree != NO_TREE && tree != senders;
}

struct delivery {
    pid_t senders_tree, recipients;
    int signal;
    bool is_ours;
};

static void signal_if_apart(pid_t pid, void *argument) {
    const struct delivery *delivery = argument;
    if (is_in_another_tree(pid, delivery->senders_tree)) kill(pid, delivery->signal);
}

/* A process group lies within one session, and so within one tree. */
static void look_for_group(pid_t pid, void *argument) {
    struct delivery *delivery = argument;
    if (!delivery->is_ours && getpgid(pid) == -delivery->recipients)
        delivery->is_ours = is_in_another_tree(pid, delivery->senders_tree);
}

/* As kill(2)'s first argument; 0 if only the kernel can send it. */
static pid_t recipients_of(const struct notif *notif) {
    if (notif->request.data.nr == SYS_kill) return notif_int(notif, 0) == INT_MIN ? 0 : notif_int(notif, 0);
    long pid = notif_fdinfo_field(notif, notif_int(notif, 0), "Pid:", 10);
    return pid > 0 && !notif->request.data.args[2] && !notif_int(notif, 3) ? (pid_t)pid : 0;
}

/* If an id is reused after its check, our own Landlock domain still keeps the signal in the sandbox. */
int execs_pass_signal(struct call *call) {
    if (!execs.count || nested_landlock_identify(call) || call->landlock_domain) return CONTINUE;
    struct delivery delivery = {tree_of(notif_thread(&call->notif)), recipients_of(&call->notif),
                                .signal = notif_int(&call->notif, 1)};
    pid_t recipients = delivery.recipients;
    if (recipients > 0)
        delivery.is_ours = is_in_another_tree(recipients, delivery.senders_tree);
    else if (recipients == -1)
        descendants_each(getpid(), signal_if_apart, &delivery);
    else if (recipients && -recipients != getpid() && !execs_find_leader(-recipients))
        descendants_each(getpid(), look_for_group, &delivery);
    if (!delivery.is_ours) return CONTINUE;
    return kill(recipients, delivery.signal) == 0 ? 0 : errno;
}
