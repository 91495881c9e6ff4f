#include "backends/linux/file_mediator/mediator.h"

#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/execs.h"
#include "backends/linux/file_mediator/foreign_call.h"
#include "backends/linux/file_mediator/git/draft.h"
#include "backends/linux/file_mediator/git/index_lock.h"
#include "backends/linux/file_mediator/grant_lock.h"
#include "backends/linux/file_mediator/guest.h"
#include "backends/linux/file_mediator/identity.h"
#include "backends/linux/file_mediator/learning.h"
#include "backends/linux/file_mediator/nested_landlock.h"
#include "backends/linux/file_mediator/overlay.h"
#include "backends/linux/file_mediator/recording.h"
#include "backends/linux/file_mediator/redirects.h"
#include "backends/linux/file_mediator/set_ids.h"
#include "backends/linux/file_mediator/triage.h"
#include "backends/linux/file_mediator/views.h"
#include "backends/linux/seccomp/built_in.h"
#include "base/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

/* From Linux 6.6: the caller and the mediator hand one CPU back and forth. */
#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
enum { NOTIF_SYNC_WAKE_UP = 1, DRAFT_POLL_MILLISECONDS = 5, WRITER_POLL_MILLISECONDS = 250 };

struct file_mediator file_mediator = {.listener = -1, .channel = -1, .proc = -1};

bool inherited_file_of(int fd, struct inherited_file *out) {
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fstat(fd, &status) < 0) return false;
    *out = (struct inherited_file){status.st_dev, status.st_ino, (flags & O_ACCMODE) != O_WRONLY,
                                   (flags & O_ACCMODE) != O_RDONLY};
    return true;
}

bool inherited_files_include(const struct inherited_file *files, size_t count, const struct stat *status,
                             bool reading, bool writing) {
    for (size_t i = 0; i < count; i++)
        if (files[i].device == status->st_dev && files[i].inode == status->st_ino &&
            files[i].readable >= reading && files[i].writable >= writing)
            return true;
    return false;
}

bool file_mediator_inherit(int fd) {
    struct inherited_file file;
    if (!inherited_file_of(fd, &file)) return false;
    PUSH(&file_mediator.inherited, file);
    return true;
}

/* The caller's limit is the one that counts. */
static void raise_file_size_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

void file_mediator_tune(int listener) { ioctl(listener, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP); }

/* Put off until the first call, which many programs never make. */
static bool prepare(void) {
    if (file_mediator.prepared) return true;
    SCOPED_FD descriptors = openat(file_mediator.proc, "self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (descriptors < 0 || fchdir(descriptors) < 0) return false;
    file_mediator_tune(file_mediator.listener);
    raise_file_size_limit();
    views_begin();
    return file_mediator.prepared = true;
}

static void pause_drafts(const struct call *call) {
    if (!drafts_exist()) return;
    AS_INIT;
    if (serves_guest())
        drafts_follow(call);
    else
        drafts_pause();
}

/* A draft keeps the lock, so no other run's checks meet its lease. */
static void end_turn(void) {
    drafts_resume();
    if (!drafts_exist() || serves_guest()) grant_lock_release();
}

static int handle(struct call *call) {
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
        [CALL_STAT] = call_look,
        [CALL_STATX] = call_look,
        [CALL_ACCESS] = call_look,
        [CALL_READLINK] = call_look,
        [CALL_STATFS] = call_look,
        [CALL_GETXATTR] = call_look,
        [CALL_LISTXATTR] = call_look,
        [CALL_GETCWD] = call_getcwd,
        [CALL_BIND] = call_through_shim,
        [CALL_CONNECT] = call_through_shim,
        [CALL_WATCH] = call_through_shim,
    };
    if (S_ISFIFO(call->target.status.st_mode)) end_stale_fifo_waiters();
    int errnum = call->kind >= CALL_STAT ? 0 : admit_links(call, &call->source);
    if (!errnum && call->kind < CALL_STAT) errnum = admit_links(call, &call->target);
    if (!errnum) errnum = guest_admit(call);
    if (!errnum) errnum = index_lock_admit(call);
    if (!errnum) errnum = overlay_before(call);
    if (!errnum) errnum = recording_before(call);
    /* Landlock does not govern the others, and in a copy of the caller's domain we could not write its
     * memory. */
    if (!errnum)
        errnum = call->kind < CALL_CHDIR ? nested_landlock_run(call, handlers[call->kind])
                                         : handlers[call->kind](call);
    if (errnum != CONTINUE || (!call->source.redirected && !call->target.redirected)) return errnum;
    /* The kernel would take the path for the host's. */
    if (call->source.errnum || call->target.errnum)
        return call->source.errnum ? call->source.errnum : call->target.errnum;
    return call->kind == CALL_EXEC ? ENOENT : EACCES;
}

static int attempt(struct call *call, bool is_optional) {
    int errnum = call_decode(call);
    redirects_note(call);
    if (is_optional && (errnum || !triage_needs_handling(call))) return CONTINUE;
    return errnum ? errnum : guest_result(call, handle(call));
}

/* With `is_optional`, no control needs the call to be handled. */
static int carry_out(struct call *call, bool is_optional) {
    int errnum = prepare() ? nested_landlock_identify(call) : EPERM;
    if (errnum) return errnum;
    pause_drafts(call);
    errnum = overlay_retry(attempt, call, is_optional);
    recording_after();
    end_turn();
    return errnum;
}

static int redirect_if_needed(struct call *call) {
    return prepare() && triage_needs_resolving(call) ? carry_out(call, true) : CONTINUE;
}

static int finish_drafts(struct call *call) {
    pause_drafts(call);
    recording_after();
    end_turn();
    return file_mediator.plan->guard.rule_groups & RULE_GROUP(RULES_LOOKUPS) ? redirect_if_needed(call)
                                                                             : CONTINUE;
}

static int forward(struct call *call, const struct call_rule *rule) {
    bool may_name_path = rule && (rule->action == RULE_BIND || rule->action == RULE_CONNECT);
    int result =
        may_name_path && file_mediator.plan->guard.redirects.count ? redirect_if_needed(call) : CONTINUE;
    return result == CONTINUE ? client_forward(&call->notif) : result;
}

static int change_credentials(struct call *call, const struct call_rule *rule) {
    if (!identity_expect_changes()) return EPERM;
    if (rule->action == RULE_CREDENTIALS) return CONTINUE;
    int errnum = call->credentials ? 0 : identity_adopt(call);
    return errnum ? errnum : set_ids_call(call);
}

static int dispatch(struct call *call) {
    int errnum = identity_adopt(call);
    if (errnum) return errnum;
    if (built_in_is_foreign(&call->notif.request.data)) return foreign_call_end(call);
    if (serves_guest() && !file_mediator.guest_is_up) return CONTINUE;
    const struct mediated_exec *exec = file_mediator.exec;
    const struct call_rule *rule =
        built_in_rule(file_mediator.plan->guard.rule_groups | (exec ? RULE_GROUP(RULES_OPENS) : 0),
                      &call->notif.request.data);
    bool is_starting = exec ? exec->link >= 0 : !file_mediator.program_started,
         learns = file_mediator.plan->guard.rule_groups & RULE_GROUP(RULES_LEARN);
    if (learns && rule && rule->action != RULE_REFUSE && prepare()) learning_note(call, is_starting);
    if (rule && rule->action == RULE_NOTE) return CONTINUE;
    if (rule && rule->action == RULE_FINISH_DRAFTS) return finish_drafts(call);
    if (!rule || rule->action < RULE_FILE) return forward(call, rule);
    if (rule->action == RULE_EXEC) return carry_out(call, false);
    if (is_starting) return CONTINUE;
    if (exec && prepare() && (errnum = execs_reopen(call)) != CONTINUE) return errnum;
    if (rule->action == RULE_SIGNAL) return execs_pass_signal(call);
    if (rule->action >= RULE_CREDENTIALS) return change_credentials(call, rule);
    if (rule->action == RULE_REDIRECT) return redirect_if_needed(call);
    if (rule->action == RULE_RESTRICT) return nested_landlock_restrict(call);
    return rule->action == RULE_LOCKS_LIMIT ? nested_landlock_keep_limit(call) : carry_out(call, false);
}

static void serve(int *listener, short events) {
    ARENA_SCOPE;
    struct call call = {.notif.listener = *listener};
    /* After a hang-up, the ioctl would block on older kernels. */
    if (!(events & POLLIN)) {
        fd_drop(listener);
        return;
    }
    /* It fails if the caller has died or been interrupted, and then there is nothing to answer. */
    if (ioctl(*listener, SECCOMP_IOCTL_NOTIF_RECV, &call.notif.request) < 0) return;
    int result = dispatch(&call);
    if (result == CONTINUE)
        notif_continue(&call.notif);
    else if (result != ANSWERED)
        notif_answer(&call.notif, result);
}

void file_mediator_serve(short events) { serve(&file_mediator.listener, events); }

void file_mediator_serve_exec(struct mediated_exec *exec, short events) {
    file_mediator.exec = exec;
    serve(&exec->listener, events);
    file_mediator.exec = NULL;
}

void file_mediator_finish(void) {
    if (drafts_exist() && serves_guest()) drafts_end();
    file_mediator_flush();
    redirects_report();
}

int file_mediator_flush(void) {
    if (drafts_exist()) {
        ARENA_SCOPE;
        pause_drafts(&(struct call){.notif.listener = -1});
        end_turn();
    }
    bool has_writers = recording_catch_up();
    if (drafts_exist() && !serves_guest()) return DRAFT_POLL_MILLISECONDS;
    return has_writers || drafts_exist() ? WRITER_POLL_MILLISECONDS : -1;
}
