/* Calls that add or remove one name. */
#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/discovery.h"
#include "backends/linux/file_mediator/git/checked_file.h"
#include "backends/linux/file_mediator/git/tree_check.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"
#include "base/os/landlock.h"

#include <fcntl.h>

static mode_t type_to_make(const struct call *call) {
    if (call->kind != CALL_MKNOD) return call->kind == CALL_MKDIR ? S_IFDIR : S_IFLNK;
    return call->mode & S_IFMT ? call->mode & S_IFMT : S_IFREG;
}

static int make(const struct call *call) {
    const struct target *target = &call->target;
    int result = call->kind == CALL_SYMLINK ? symlinkat(call->text, target->directory, target->name)
                 : call->kind == CALL_MKDIR ? mkdirat(target->directory, target->name, call->mode)
                                            : mknodat(target->directory, target->name, call->mode, 0);
    return result == 0 ? 0 : errno;
}

int call_make(struct call *call) {
    struct target *target = &call->target;
    mode_t type = type_to_make(call);
    bool is_device_or_invalid =
        call->kind == CALL_MKNOD && !S_ISREG(type) && !S_ISFIFO(type) && !S_ISSOCK(type);
    if (is_device_or_invalid && !target->redirected) return CONTINUE;
    if (is_device_or_invalid) return S_ISCHR(type) || S_ISBLK(type) || S_ISDIR(type) ? EPERM : EINVAL;
    if (target->redirected && target->status.st_mode) return EEXIST;
    if (!area_is_ours(area_of_name(target), call)) return leave_to_kernel(target);
    const struct judgement judgement =
        admit_judge(target, (struct change){CHANGE_ARRIVE, .type = type, .link = call->text});
    int errnum = admit_target(call, &judgement, target, target->status.st_mode ? EEXIST : 0);
    if (errnum || target->status.st_mode) return errnum ? errnum : EEXIST;
    if (judgement.verdict == VERDICT_CHECKED)
        return admit_refuse(call, target->path, &judgement, "git's own files are made by open or rename");
    int mask = S_ISLNK(type) ? 0 : caller_adopt_umask(call);
    if (mask < 0) return errno;
    if (target->view)
        return admit_replace_view(call, &judgement, target, type | (call->mode & ACCESSPERMS & ~(mode_t)mask),
                                  call->text);
    if (!judgement.verdict) errnum = tree_check_arrival(call, target, type);
    if (!errnum) errnum = make(call);
    if (!errnum && S_ISDIR(type) && area_of(target->path) & RULE_GUARDED) discovery_note_empty(target->path);
    return errnum;
}

static int futility_of_removal(const struct call *call) {
    mode_t mode = call->target.status.st_mode;
    if (!mode) return ENOENT;
    if (call->flags & AT_REMOVEDIR) return S_ISDIR(mode) ? 0 : ENOTDIR;
    return S_ISDIR(mode) ? EISDIR : text_ends_with(call->target.name, "/") ? ENOTDIR : 0;
}

static bool has_entries(const struct target *target) {
    strings names = {0};
    return S_ISDIR(target->status.st_mode) && !directory_names(target->path, 0, &names) && errno == EFBIG;
}

int call_unlink(struct call *call) {
    struct target *target = &call->target;
    uint32_t area = area_of_name(target);
    if (call->flags & ~(unsigned)AT_REMOVEDIR) return EINVAL;
    if (target->redirected && !target->errnum && target->directory < 0) return call->flags ? EINVAL : EISDIR;
    if (!area_is_ours(area, call) || !(area & RIGHTS_REMOVE)) return leave_to_kernel(target);
    const struct judgement judgement = admit_judge(target, (struct change){.kind = CHANGE_LEAVE});
    int futile = futility_of_removal(call);
    if (!futile && judgement.verdict >= VERDICT_PROTECTED && has_entries(target)) futile = ENOTEMPTY;
    int errnum = admit_target(call, &judgement, target, futile);
    if (errnum) return errnum;
    /* What stands in for a removed path still shows, so git removes it before it writes the path again. */
    if (target->view && !target->status.st_mode && !futile) return 0;
    if (target->view) {
        errnum = has_entries(target) && call->flags ? ENOTEMPTY : futility_of_removal(call);
        return errnum ? errnum : admit_replace_view(call, &judgement, target, 0, NULL);
    }
    if (!futile && judgement.verdict == VERDICT_CHECKED) return checked_file_remove(call, &judgement, target);
    if (!futile && !judgement.verdict) errnum = tree_check_departure(call, target);
    if (errnum) return errnum;
    return unlinkat(target->directory, target->name, (int)call->flags) == 0 ? 0 : errno;
}
