/* Modes, owners, times and extended attributes. Landlock governs none of them, so no such call may continue.
 */
#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/resolve.h"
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

/* As in `chmod -R u+w .`, or `chown -R` to the owner. */
static bool changes_nothing(const struct call *call) {
    const struct stat *status = &call->target.status;
    if (call->kind == CALL_CHMOD) return (call->mode & ALLPERMS) == (status->st_mode & ALLPERMS);
    return call->kind == CALL_CHOWN && (call->uid == (uid_t)-1 || call->uid == status->st_uid) &&
           (call->gid == (gid_t)-1 || call->gid == status->st_gid);
}

static bool may_change(const struct call *call) {
    const struct target *target = &call->target;
    bool is_device = S_ISCHR(target->status.st_mode),
         only_touches = call->kind == CALL_UTIMES && !call->times;
    if (area_is_inherited(&target->status, false, true) &&
        (!is_device || only_touches || isatty(keep_fd(reopen_fd(target->file, O_WRONLY | O_NONBLOCK)))))
        return true;
    if (target->foreign) return false;
    if (file_mediator.plan->guard.has_mounts || area_of(target->path)) return true;
    return is_device && only_touches && area_rights(target->path) & RIGHT_WRITE_FILE;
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

int call_set_metadata(struct call *call) {
    struct target *target = &call->target;
    if (target->errnum || !target->status.st_mode) return target->errnum ? target->errnum : ENOENT;
    if (call->kind == CALL_CHMOD && S_ISLNK(target->status.st_mode)) return EOPNOTSUPP;
    /* The supervisor refuses it, and records that. On a directory these bits give no privilege. */
    if (call->kind == CALL_CHMOD && call->mode & (S_ISUID | S_ISGID) && !S_ISDIR(target->status.st_mode))
        return client_forward(&call->notif);
    if (!target->path || (target->deleted && !target->status.st_nlink)) return apply(call);
    if (!may_change(call)) return changes_nothing(call) ? 0 : EACCES;
    if (target->foreign) return apply(call);
    struct judgement judgement = admit_judge(target, (struct change){0});
    if (judgement.verdict >= VERDICT_PROTECTED && changes_nothing(call)) return 0;
    int errnum = admit_target(call, &judgement, target, 0);
    if (errnum || !target->status.st_mode) return errnum ? errnum : ENOENT;
    bool is_directory =
        S_ISDIR(target->status.st_mode) && call->kind != CALL_UTIMES && area_of(target->path) & RULE_GUARDED;
    if (!judgement.verdict && is_directory && (judgement.rule = judge_git_rule(target->path)) &&
        git_reads_directory(target->path))
        judgement.verdict = VERDICT_CHECKED;
    return judgement.verdict == VERDICT_CHECKED ? apply_but_keep_readable(call, &judgement) : apply(call);
}
