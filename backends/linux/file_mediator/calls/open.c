#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/git/denied_file.h"
#include "backends/linux/file_mediator/git/draft.h"
#include "backends/linux/file_mediator/git/index_lock.h"
#include "backends/linux/file_mediator/git/secret_config.h"
#include "backends/linux/file_mediator/git/tree_check.h"
#include "backends/linux/file_mediator/guest.h"
#include "backends/linux/file_mediator/recording.h"
#include "backends/linux/file_mediator/redirects.h"
#include "backends/linux/file_mediator/resolve.h"
#include "backends/linux/file_mediator/triage.h"
#include "backends/linux/file_mediator/views.h"
#include "backends/linux/seccomp/rule.h"
#include "base/fd.h"
#include "base/os/landlock.h"
#include "base/path.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

enum { TMPFILE_BIT = O_TMPFILE & ~O_DIRECTORY, MAX_ATTEMPTS = 8 };

int answer_with_fd(const struct call *call, int fd) {
    SCOPED_FD ours = fd;
    if (ours < 0) return errno;
    return notif_add_descriptor(&call->notif, ours, call->flags & O_CLOEXEC, true) < 0 ? errno : ANSWERED;
}

int close_and_answer(const struct call *call, int fd) {
    if (fd < 0) return errno;
    int number = notif_add_descriptor(&call->notif, fd, call->flags & O_CLOEXEC, false);
    fd_drop(&fd);
    if (number < 0) return errno;
    notif_answer_value(&call->notif, number);
    return ANSWERED;
}

/* While we have a file open for writing, executing it gives ETXTBSY. chmod comes here too, so a file that
 * becomes executable later is closed by then. */
static int give(const struct call *call, int fd, bool may_be_executed) {
    return may_be_executed ? close_and_answer(call, fd) : answer_with_fd(call, fd);
}

/* With mounts, we have no Landlock domain that would refuse it. */
int check_writable(const struct target *target) {
    struct statvfs system;
    if (!target->path || area_is_inherited(&target->status, false, true)) return 0;
    if (target->foreign) return EACCES;
    if (area_of(target->path)) return 0;
    if (S_ISREG(target->status.st_mode) && area_rights(target->path) & RIGHT_WRITE_FILE) return 0;
    int nearest = target->file >= 0 ? target->file : target->directory;
    return fstatvfs(nearest, &system) == 0 && system.f_flag & ST_RDONLY ? EROFS : EACCES;
}

static bool is_executable(mode_t mode) { return mode & (S_IXUSR | S_IXGRP | S_IXOTH); }

static bool traps_reads(void) { return file_mediator.plan->guard.rule_groups & RULE_GROUP(RULES_FILE_READS); }

static bool reads(unsigned flags) { return (flags & O_ACCMODE) == O_RDONLY || (flags & O_ACCMODE) == O_RDWR; }

static bool writes(unsigned flags) {
    return (flags & O_ACCMODE) == O_WRONLY || (flags & O_ACCMODE) == O_RDWR;
}

/* Landlock cannot refuse a read of a denied path, since executing a file takes the same right. Before ABI 3
 * it cannot refuse a truncation, but through the right to write. */
static bool may_continue(unsigned flags) {
    if ((flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) return true;
    if (traps_reads() && reads(flags)) return false;
    return !(flags & O_TRUNC) || writes(flags) || file_mediator.plan->landlock_abi >= ABI_TRUNCATE;
}

/* With mounts, we have no Landlock domain that would refuse it. With none, a grant that the host has moved
 * keeps its rights, under a name that no deny rule knows. */
static bool is_outside_the_grants(const struct target *target) {
    if ((!traps_reads() && !target->redirected) || area_is_inherited(&target->status, true, false))
        return false;
    return !(area_rights(target->path) &
             (S_ISDIR(target->status.st_mode) ? RIGHT_READ_DIR : RIGHT_READ_FILE));
}

static int open_secret_config(const struct call *call) {
    struct target copy = call->target;
    if (call->flags & (O_ACCMODE | O_TRUNC)) return EACCES;
    int errnum = secret_config_substitute(&copy);
    return errnum ? errnum : answer_with_fd(call, reopen_fd(copy.file, (int)call->flags & O_DIRECTORY));
}

static int open_existing(const struct call *call) {
    const struct target *target = &call->target;
    int flags = (int)call->flags & ~O_NOFOLLOW;
    if ((flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) return EEXIST;
    if (S_ISLNK(target->status.st_mode)) return flags & O_DIRECTORY ? ENOTDIR : ELOOP;
    if (secret_config_is(target)) return open_secret_config(call);
    if (is_special(target)) return open_special(call);
    if (reads(call->flags) && is_outside_the_grants(target)) return EACCES;
    if (flags & O_TRUNC && !caller_has_free_descriptor(call)) return EMFILE;
    if (flags & O_TRUNC && !writes(call->flags)) {
        SCOPED_FD truncated = reopen_fd(target->file, O_RDWR | O_TRUNC | (flags & O_DIRECTORY));
        if (truncated < 0) return errno;
        flags &= ~O_TRUNC;
    }
    return give(call, guest_reopen(target, flags),
                writes(call->flags) && is_executable(target->status.st_mode));
}

/* If the caller has no descriptor left, the kernel would not have made the file. */
static int create(const struct call *call) {
    const struct target *target = &call->target;
    if (caller_adopt_umask(call) < 0) return errno;
    int fd =
        openat(target->directory, target->name, (int)call->flags | O_EXCL | O_CLOEXEC | O_NOCTTY, call->mode);
    if (fd < 0) return errno;
    if (call->flags & O_ACCMODE) recording_note_writer(fd);
    index_lock_note_creation(call);
    int result = give(call, fd, is_executable(call->mode));
    if (result == EMFILE) unlinkat(target->directory, target->name, 0);
    return result;
}

static int create_view(struct call *call, const struct judgement *judgement) {
    int mask = caller_adopt_umask(call);
    if (mask < 0) return errno;
    int errnum = admit_replace_view(call, judgement, &call->target, S_IFREG | S_IRUSR | S_IWUSR, NULL);
    if (errnum) return errnum;
    SCOPED_FD fd = reopen_fd(call->target.file, (int)call->flags & ~(O_NOFOLLOW | O_EXCL));
    if (fd < 0 || fchmod(fd, call->mode & ACCESSPERMS & ~(mode_t)mask) < 0) return errno;
    return give(call, fd_take(&fd), is_executable(call->mode));
}

static int futility(const struct call *call) {
    const struct target *target = &call->target;
    if (!target->status.st_mode) return call->flags & O_CREAT ? 0 : ENOENT;
    if ((call->flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) return EEXIST;
    if (call->flags & O_DIRECTORY && !S_ISDIR(target->status.st_mode)) return ENOTDIR;
    return S_ISDIR(target->status.st_mode) ? EISDIR : S_ISLNK(target->status.st_mode) ? ELOOP : 0;
}

static int open_to_change(struct call *call) {
    struct target *target = &call->target;
    struct judgement judgement =
        admit_judge(target, (struct change){.kind = target->status.st_mode ? CHANGE_CONTENT : CHANGE_ARRIVE});
    /* What an editor adds to a rebase's list has to show at once, whatever it is. */
    if (judgement.git.kind == GIT_FILE_TODO && judgement.verdict == VERDICT_CHECKED && admit_can_hold(call))
        judgement.verdict = VERDICT_PROTECTED;
    int errnum = admit_target(call, &judgement, target, futility(call));
    if (!errnum) errnum = futility(call);
    if (!errnum && !(target->status.st_mode && is_special(target))) errnum = check_writable(target);
    if (errnum) return errnum;
    if (judgement.verdict == VERDICT_CHECKED) return draft_open(call, &judgement);
    if (target->status.st_mode) return open_existing(call);
    if (target->view) return create_view(call, &judgement);
    errnum = judgement.verdict ? 0 : tree_check_arrival(call, target, S_IFREG);
    return errnum ? errnum : create(call);
}

static int open_unnamed(const struct call *call) {
    if (!call->target.status.st_mode) return ENOENT;
    if (!S_ISDIR(call->target.status.st_mode)) return ENOTDIR;
    int errnum = check_writable(&call->target);
    if (errnum) return errnum;
    if (caller_adopt_umask(call) < 0) return errno;
    return give(call, openat(call->target.file, ".", (int)call->flags | O_CLOEXEC, call->mode),
                is_executable(call->mode));
}

struct judgement judge_reading(const struct target *target) {
    if (!target->path) return (struct judgement){0};
    const struct judgement judgement = judge_read(target->path);
    if (judgement.verdict) return judgement;
    const struct judgement linked = judge_other_names(target->path, &target->status);
    return linked.verdict == VERDICT_DENIED ? linked : judgement;
}

/* A Landlock domain of the caller's own has its rule for the host's file, or for /etc. */
static bool may_read_in_its_place(const struct call *call) {
    const char *host = call->landlock_domain ? redirects_original_file(call->target.path) : NULL;
    SCOPED_FD probe = host ? open(host, O_RDONLY | O_CLOEXEC) : -1;
    return probe >= 0;
}

static int open_to_read(const struct call *call) {
    const struct target *target = &call->target;
    int served = git_serve_ignore_file(call);
    if (served) return served;
    if (target->redirected && target->path && may_read_in_its_place(call)) return LEAVE_DOMAIN;
    return target->status.st_mode ? open_existing(call) : ENOENT;
}

static int open_once(struct call *call) {
    const struct target *target = &call->target;
    unsigned flags = call->flags;
    bool is_mediated =
        !target->errnum && target->path && !target->foreign && area_of(target->path) & RULE_MEDIATED;
    bool is_needed = target->redirected || (!(flags & O_ACCMODE) && is_in_own_proc(target));
    if (!is_mediated && !is_needed && may_continue(flags)) return leave_to_kernel(target);
    if (target->errnum) return target->errnum;
    const struct judgement denial = traps_reads() ? judge_reading(target) : (struct judgement){0};
    bool is_missing = denial.verdict && !target->status.st_mode && !(flags & O_CREAT) &&
                      text_equal(denial.root, target->path);
    if (denial.verdict && guest_only_looks(call)) return target->status.st_mode ? EACCES : ENOENT;
    if (denial.verdict) return is_missing ? ENOENT : git_open_denied(call, &denial);
    if (flags & TMPFILE_BIT) return open_unnamed(call);
    if (!target->status.st_mode && path_within(target->path, "/proc")) return ENOENT;
    bool changes =
        flags & (O_ACCMODE | O_TRUNC) ||
        (flags & O_CREAT && (flags & O_EXCL || !target->status.st_mode || S_ISSOCK(target->status.st_mode)));
    if (!changes) return open_to_read(call);
    bool is_detached = !target->path || target->foreign || (target->deleted && !target->status.st_nlink);
    return is_detached ? open_existing(call) : open_to_change(call);
}

/* The kernel checks the flags before the path, in ways that depend on its version. */
static bool has_invalid_flags(const struct call *call) {
    if (!(call->flags & TMPFILE_BIT) && (call->flags & (O_CREAT | O_DIRECTORY)) != (O_CREAT | O_DIRECTORY))
        return false;
    SCOPED_FD none = open("", (int)call->flags, 0);
    return none < 0 && errno == EINVAL;
}

/* Seccomp cannot pass on an O_PATH descriptor, so one for reading stands in. */
static int open_path_only(struct call *call) {
    mode_t mode = call->target.status.st_mode;
    if (!call->target.redirected) return CONTINUE;
    if (mode && !S_ISREG(mode) && !S_ISDIR(mode)) return call->flags & O_DIRECTORY ? ENOTDIR : EOPNOTSUPP;
    call->flags &= O_DIRECTORY | O_CLOEXEC;
    return open_once(call);
}

/* The host may make the file between our look and our call. */
int call_open(struct call *call) {
    if (call->flags & O_PATH) return open_path_only(call);
    if (has_invalid_flags(call)) return EINVAL;
    int result = open_once(call);
    for (int attempt = 1; result == EEXIST && !(call->flags & O_EXCL) && attempt < MAX_ATTEMPTS; attempt++) {
        result = call_decode(call);
        if (!result) result = open_once(call);
    }
    return result;
}

/* prlimit refuses a thread whose ids are mixed. */
static bool has_no_size_limit(pid_t thread) {
    static const char key[] = "Max file size";
    const char *limits = file_text(text_format("/proc/%d/limits", thread), PATH_MAX),
               *line = limits ? strstr(limits, key) : NULL;
    return line && text_after(text_trim(line + strlen(key)), "unlimited");
}

/* The limit is the caller's, and the kernel would look at ours. */
static bool exceeds_size_limit(const struct call *call) {
    struct rlimit limit;
    pid_t thread = notif_thread(&call->notif);
    if (call->length <= call->target.status.st_size) return false;
    if (prlimit(thread, RLIMIT_FSIZE, NULL, &limit) < 0) return !has_no_size_limit(thread);
    if ((rlim_t)call->length <= limit.rlim_cur) return false;
    tgkill(caller_process(call), thread, SIGXFSZ);
    return true;
}

/* Through a descriptor, since Landlock before ABI 3 governs only the opening. */
int call_truncate(struct call *call) {
    struct target *target = &call->target;
    if (call->length < 0) return EINVAL;
    if (target->errnum) return target->errnum;
    mode_t mode = target->status.st_mode;
    if (!S_ISREG(mode)) return !mode ? ENOENT : S_ISDIR(mode) ? EISDIR : EINVAL;
    if (target->path && process_of_path(target->path)) return EACCES;
    int errnum = check_writable(target);
    if (errnum) return errnum;
    struct judgement judgement = {0};
    if (target->path && !target->foreign && target->status.st_nlink)
        judgement = admit_judge(target, (struct change){0});
    if (judgement.verdict == VERDICT_CHECKED)
        return admit_refuse(call, target->path, &judgement,
                            "git's own files are replaced, and not truncated");
    errnum = admit_target(call, &judgement, target, 0);
    if (errnum) return errnum;
    SCOPED_FD fd = reopen_fd(target->file, O_WRONLY);
    if (fd < 0) return errno;
    if (exceeds_size_limit(call)) return EFBIG;
    return ftruncate(fd, call->length) == 0 ? 0 : errno;
}

/* No call can be made for the caller here, so a race can get past this. Only a mount can prevent that. */
int call_exec(struct call *call) {
    if (call->target.errnum || !call->target.status.st_mode) return CONTINUE;
    const struct judgement denial = judge_reading(&call->target);
    return denial.verdict ? admit_refuse(call, call->target.path, &denial, NULL) : call_through_shim(call);
}

/* A working directory stays beneath a mount that comes later, so the view is made first. */
int call_chdir(struct call *call) {
    struct target *target = &call->target;
    const char *why = NULL;
    if (target->redirected) return call_through_shim(call);
    if (target->errnum || !target->path || !S_ISDIR(target->status.st_mode) || !admit_can_hold(call))
        return CONTINUE;
    if (!(area_of(target->path) & RULE_GUARDED) || views_top_of(target->path)) return CONTINUE;
    const struct judgement judgement =
        judge_change((struct change){CHANGE_CONTENT, target->path, S_IFDIR, NULL, NULL});
    if (judgement.verdict == VERDICT_PROTECTED) views_enter(&judgement, target, &why);
    return CONTINUE;
}
