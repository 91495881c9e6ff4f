#include "backends/linux/file_mediator/mediator.h"

#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/git/draft.h"
#include "backends/linux/file_mediator/git/index_lock.h"
#include "backends/linux/file_mediator/grant_lock.h"
#include "backends/linux/file_mediator/nested_landlock.h"
#include "backends/linux/file_mediator/views.h"
#include "backends/linux/seccomp/built_in.h"
#include "base/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

/* From Linux 6.6: the caller and the mediator hand one CPU back and forth. */
#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
enum { NOTIF_SYNC_WAKE_UP = 1, DRAFT_POLL_MILLISECONDS = 5 };

struct file_mediator file_mediator = {.listener = -1, .channel = -1, .proc = -1};

bool file_mediator_inherit(int fd) {
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fstat(fd, &status) < 0) return false;
    PUSH(&file_mediator.inherited,
         (struct inherited_file){status.st_dev, status.st_ino, (flags & O_ACCMODE) != O_WRONLY,
                                 (flags & O_ACCMODE) != O_RDONLY});
    return true;
}

/* The caller's limit is the one that counts. */
static void raise_file_size_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Put off until the first call, which many programs never make. */
static bool prepare(void) {
    if (file_mediator.prepared) return true;
    SCOPED_FD descriptors = openat(file_mediator.proc, "self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (descriptors < 0 || fchdir(descriptors) < 0) return false;
    ioctl(file_mediator.listener, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP);
    raise_file_size_limit();
    views_begin();
    return file_mediator.prepared = true;
}

/* A draft keeps the lock, so no other run's checks meet its lease. */
static void end_turn(void) {
    drafts_resume();
    if (!drafts_exist()) grant_lock_release();
}

static int carry_out(struct call *call) {
    static int (*const handlers[])(struct call *) = {
        [CALL_OPEN] = call_open,
        [CALL_TRUNCATE] = call_truncate,
        [CALL_MKDIR] = call_make,
        [CALL_MKNOD] = call_make,
        [CALL_SYMLINK] = call_make,
        [CALL_LINK] = call_link,
        [CALL_UNLINK] = call_unlink,
        [CALL_RENAME] = call_rename,
        [CALL_CHMOD] = call_set_metadata,
        [CALL_CHOWN] = call_set_metadata,
        [CALL_UTIMES] = call_set_metadata,
        [CALL_SETXATTR] = call_set_metadata,
        [CALL_REMOVEXATTR] = call_set_metadata,
        [CALL_CHDIR] = call_chdir,
        [CALL_EXEC] = call_exec,
    };
    int errnum = prepare() ? nested_landlock_identify(call) : EPERM;
    if (errnum) return errnum;
    drafts_pause();
    errnum = call_decode(call);
    if (S_ISFIFO(call->target.status.st_mode)) end_stale_fifo_waiters();
    if (!errnum) errnum = admit_links(call, &call->source);
    if (!errnum) errnum = admit_links(call, &call->target);
    if (!errnum) errnum = index_lock_admit(call);
    if (!errnum) errnum = nested_landlock_run(call, handlers[call->kind]);
    end_turn();
    return errnum;
}

static int dispatch(struct call *call) {
    const struct call_rule *rule =
        built_in_rule(file_mediator.plan->guard.rule_groups, &call->notif.request.data);
    /* The supervisor knows the other groups, which come after the guard's. */
    if (!rule || rule->action < RULE_FILE) return client_forward(&call->notif);
    if (rule->action == RULE_EXEC) return carry_out(call);
    if (!file_mediator.program_started) return CONTINUE;
    if (rule->action == RULE_RESTRICT) return nested_landlock_restrict(call);
    return rule->action == RULE_LOCKS_LIMIT ? nested_landlock_keep_limit(call) : carry_out(call);
}

void file_mediator_serve(short events) {
    ARENA_SCOPE;
    struct call call = {.notif.listener = file_mediator.listener};
    /* After a hang-up, the ioctl would block on older kernels. */
    if (!(events & POLLIN)) {
        fd_drop(&file_mediator.listener);
        return;
    }
    /* It fails if the caller has died or been interrupted, and then there is nothing to answer. */
    if (ioctl(file_mediator.listener, SECCOMP_IOCTL_NOTIF_RECV, &call.notif.request) < 0) return;
    int result = dispatch(&call);
    if (result == CONTINUE)
        notif_continue(&call.notif);
    else if (result != ANSWERED)
        notif_answer(&call.notif, result);
}

int file_mediator_flush(void) {
    if (!drafts_exist()) return -1;
    ARENA_SCOPE;
    drafts_pause();
    end_turn();
    return drafts_exist() ? DRAFT_POLL_MILLISECONDS : -1;
}
