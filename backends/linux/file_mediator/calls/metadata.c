/* Modes, owners, times and extended attributes. Landlock governs none of them, so no such call may continue.
 */
#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"
#include "base/os/landlock.h"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A link in /proc/self/fd leads to the file itself, even if that is a symlink. */
static int apply(const struct call *call) {
    const char *path = path_of_fd(call->target.file);
    int result = -1;
    errno = EINVAL;
    if (call->kind == CALL_CHMOD) result = chmod(path, call->mode);
    if (call->kind == CALL_CHOWN)
        result = fchownat(call->target.file, "", call->uid, call->gid, AT_EMPTY_PATH);
    if (call->kind == CALL_UTIMES) result = utimensat(AT_FDCWD, path, call->times, 0);
    if (call->kind == CALL_SETXATTR)
        result = setxattr(path, call->text, call->value.data, call->value.length, (int)call->flags);
    if (call->kind == CALL_REMOVEXATTR) result = removexattr(path, call->text);
    return result == 0 ? 0 : errno;
}

/* Some arguments are checked before the file is looked up, and which depends on the kernel's version. So the
 * kernel is given the call for a file that cannot exist. */
static int fail_lookup(const struct call *call, int errnum) {
    const void *value = call->value.data;
    int result = -1, flags = (int)call->flags;
    errno = ENOENT;
    if (call->kind == CALL_UTIMES) result = utimensat(AT_FDCWD, "", call->times, 0);
    if (call->kind == CALL_SETXATTR)
        result = call->is_by_descriptor ? fsetxattr(-1, call->text, value, call->value.length, flags)
                                        : setxattr("", call->text, value, call->value.length, flags);
    if (call->kind == CALL_REMOVEXATTR)
        result = call->is_by_descriptor ? fremovexattr(-1, call->text) : removexattr("", call->text);
    if (result == 0) return 0;
    return errno == ENOENT || errno == EBADF ? errnum : errno;
}

/* As in `chmod -R u+w .`, or `chown -R` to the owner. */
static bool changes_nothing(const struct call *call) {
    const struct stat *status = &call->target.status;
    if (call->kind == CALL_CHMOD) return (call->mode & ALLPERMS) == (status->st_mode & ALLPERMS);
    return call->kind == CALL_CHOWN && (call->uid == (uid_t)-1 || call->uid == status->st_uid) &&
           (call->gid == (gid_t)-1 || call->gid == status->st_gid);
}

static bool is_terminal(const struct target *target) {
    SCOPED_FD fd = reopen_fd(target->file, O_WRONLY | O_NONBLOCK);
    return isatty(fd);
}

/* A device such as /dev/null is the host's, whoever may write to it. */
static int check_changeable(const struct call *call) {
    const struct target *target = &call->target;
    if (!S_ISCHR(target->status.st_mode) && !S_ISBLK(target->status.st_mode)) return check_writable(target);
    bool only_touches = call->kind == CALL_UTIMES && !call->times;
    if (area_is_inherited(&target->status, false, true) && (only_touches || is_terminal(target))) return 0;
    if (target->foreign) return EACCES;
    if (file_mediator.plan->guard.has_mounts || area_of(target->path)) return 0;
    return only_touches && area_rights(target->path) & RIGHT_WRITE_FILE ? 0 : EACCES;
}

/* Git passes over a config file or a hook directory that it cannot read. An ACL can change the mode too. */
static int apply_but_keep_readable(const struct call *call, const struct judgement *judgement) {
    const struct target *target = &call->target;
    mode_t needed = target->status.st_mode & (S_ISDIR(target->status.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR);
    struct stat after;
    if (call->kind != CALL_CHMOD || (call->mode & needed) == needed) {
        int errnum = apply(call);
        if (errnum || (fstat(target->file, &after) == 0 && (after.st_mode & needed) == needed)) return errnum;
        chmod(path_of_fd(target->file), target->status.st_mode & ALLPERMS);
    }
    return admit_refuse(call, target->path, judgement, "git has to be able to read it");
}

/* On a directory these bits give no privilege. Inside, no_new_privs voids them; but the host could run what
 * is left on a container's volume. */
static bool may_have_set_id(const struct target *target) {
    return S_ISDIR(target->status.st_mode) ||
           (file_mediator.plan->root_is_image && is_on_root_mount(target->file));
}

int call_set_metadata(struct call *call) {
    struct target *target = &call->target;
    if (!target->status.st_mode) return fail_lookup(call, target->errnum ? target->errnum : ENOENT);
    if (call->kind == CALL_CHMOD && S_ISLNK(target->status.st_mode)) return EOPNOTSUPP;
    if (call->kind == CALL_CHMOD && call->mode & (S_ISUID | S_ISGID) && !may_have_set_id(target)) {
        /* The supervisor refuses it, and records that. gVisor would hide the error from the job, which
         * therefore gets the rest of the mode. */
        if (file_mediator.plan->guard.file_server != FILE_SERVER_GOFER) return client_forward(&call->notif);
        call->mode &= ~(mode_t)(S_ISUID | S_ISGID);
    }
    if (!target->path) return apply(call);
    int errnum = check_changeable(call);
    if (errnum) return changes_nothing(call) ? 0 : errnum;
    if (target->foreign || (target->deleted && !target->status.st_nlink)) return apply(call);
    struct judgement judgement = admit_judge(target, (struct change){0});
    if (judgement.verdict >= VERDICT_PROTECTED && changes_nothing(call)) return 0;
    errnum = admit_target(call, &judgement, target, 0);
    if (errnum || !target->status.st_mode) return errnum ? errnum : ENOENT;
    bool is_searchable = S_ISDIR(target->status.st_mode) && target->status.st_mode & S_IXUSR;
    if (!judgement.verdict && is_searchable && call->kind != CALL_UTIMES &&
        area_of(target->path) & RULE_GUARDED) {
        judgement.rule = judge_git_rule(target->path);
        if (judgement.rule && git_reads_directory(target->path)) judgement.verdict = VERDICT_CHECKED;
    }
    return judgement.verdict == VERDICT_CHECKED ? apply_but_keep_readable(call, &judgement) : apply(call);
}
