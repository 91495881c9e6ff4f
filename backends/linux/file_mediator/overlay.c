#include "backends/linux/file_mediator/overlay.h"

#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/hard_links.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/recording.h"
#include "backends/linux/file_mediator/views.h"
#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/os/random.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>

static const struct recording_plan *plan(void) { return &file_mediator.plan->guard.recording; }

static bool is_staged(const char *path) {
    return path && path_within(path, plan()->project) && !views_top_of(path);
}

/* NULL unless it is in the stage by that name. */
static const char *staged_path(const struct target *target) {
    return !target->errnum && !target->foreign && !target->deleted && is_staged(target->path) ? target->path
                                                                                              : NULL;
}

static bool is_unmapped(const struct stat *status) {
    return plan()->has_only_own_ids && (status->st_uid != geteuid() || status->st_gid != getegid());
}

static int result_of(int returned) { return returned == 0 ? 0 : errno; }

static const char *temporary_beside(const char *path) {
    static const char *random;
    static unsigned count;
    if (!random) {
        ARENA_USE(NULL);
        random = random_hex(8);
    }
    return text_format("%s/" GUARDED_TEMPORARY_PREFIX "%s-%u", path_parent(path), random ? random : "",
                       count++);
}

/* The program can change a file in a directory that it cannot write. Returns the mode to put back, or 0. */
static mode_t make_writable(const char *directory) {
    struct stat status;
    if (lstat(directory, &status) < 0 || !S_ISDIR(status.st_mode) || (status.st_mode & S_IRWXU) == S_IRWXU)
        return 0;
    return chmod(directory, (status.st_mode | S_IRWXU) & ALLPERMS) == 0 ? status.st_mode : 0;
}

static void put_mode_back(const char *directory, mode_t mode) {
    if (mode) chmod(directory, mode & ALLPERMS);
}

static const char *outermost_unmapped(const char *directory) {
    const char *found = NULL;
    struct stat status;
    for (; plan()->has_only_own_ids && path_within(directory, plan()->project);
         directory = path_parent(directory))
        if (lstat(directory, &status) == 0 && is_unmapped(&status)) found = directory;
    return found;
}

/* It and those above it. Setting a mode copies a directory up. */
static int copy_up_directory(const char *directory) {
    const char *top = outermost_unmapped(directory);
    struct stat parent;
    if (!top) return 0;
    if (lstat(path_parent(top), &parent) < 0 || chmod(path_parent(top), parent.st_mode & ALLPERMS) < 0)
        return errno;
    int errnum = client_ask(client_request(REQUEST_COPY_UP, top, NULL), NULL)->errnum;
    return errnum ? errnum : outermost_unmapped(directory) ? EOVERFLOW : 0;
}

static void copy_attributes(const char *from, const char *to) {
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t length = llistxattr(from, names, sizeof names);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        ssize_t size = lgetxattr(from, name, value, sizeof value);
        if (size >= 0) lsetxattr(to, name, value, (size_t)size, 0);
    }
}

static int make_copy(const char *path, const char *copy) {
    char text[PATH_MAX] = "";
    struct stat status;
    if (lstat(path, &status) < 0) return errno;
    if (S_ISLNK(status.st_mode))
        return readlink(path, text, sizeof text - 1) < 0 ? errno : result_of(symlink(text, copy));
    if (!S_ISREG(status.st_mode))
        return result_of(mknod(copy, status.st_mode, 0) || chmod(copy, status.st_mode & ACCESSPERMS));
    SCOPED_FD from = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    SCOPED_FD to = from < 0 ? -1 : open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (to < 0) return errno;
    copy_attributes(path, copy);
    return copy_file(from, to, &status) ? 0 : errno;
}

static int make_link(const char *path, const char *name) { return result_of(link(path, name)); }

/* Puts a copy of `source`, or a link to it, at `path`. */
static int replace(const char *path, int (*make)(const char *source, const char *made), const char *source) {
    const char *temporary = temporary_beside(path);
    mode_t mode = make_writable(path_parent(path));
    int errnum = make(source, temporary);
    if (!errnum) errnum = result_of(rename(temporary, path));
    unlink(temporary);
    put_mode_back(path_parent(path), mode);
    return errnum;
}

static enum verdict verdict_on(const char *path, const struct stat *status) {
    return admit_judge(&(struct target){.path = path, .status = *status},
                       (struct change){.kind = CHANGE_CONTENT})
        .verdict;
}

/* A name that is not plain keeps the old inode, so that no other becomes a way to write it. */
static strings other_names(const char *path, const struct stat *status) {
    strings others = {0};
    if (!S_ISREG(status->st_mode) || status->st_nlink < 2 || verdict_on(path, status)) return others;
    const strings names = hard_links_of(plan()->project, status);
    EACH (name, &names)
        if (!text_equal(*name, path) && is_staged(*name) && area_of(*name) && !verdict_on(*name, status))
            PUSH(&others, *name);
    return others;
}

/* Each name is recorded now, since none can be found by the old inode afterwards. */
static int prepare_name(const char *path) {
    int errnum = copy_up_directory(path_parent(path));
    return errnum ? errnum : recording_add_path(path);
}

/* With no other name and our own ids, it is left to the kernel. */
static int copy_up_file(const char *path, const struct stat *status) {
    const strings others = other_names(path, status);
    if (!others.count && !is_unmapped(status)) return 0;
    int errnum = prepare_name(path);
    EACH (name, &others)
        if (!errnum) errnum = prepare_name(*name);
    if (!errnum && is_unmapped(status)) errnum = replace(path, make_copy, path);
    EACH (name, &others)
        if (!errnum) errnum = replace(*name, make_link, path);
    return errnum;
}

/* The targets whose inodes the call would copy up. */
static bool copies_up(const struct call *call, const struct target *target) {
    if (!staged_path(target) || !target->status.st_mode || !area_of(target->path)) return false;
    if (target == &call->source) return call->kind == CALL_RENAME || call->kind == CALL_LINK;
    if (call->kind == CALL_OPEN)
        return call->flags & (O_ACCMODE | O_TRUNC) && !(call->flags & (O_PATH | O_EXCL));
    if (call->kind == CALL_RENAME) return call->flags == RENAME_EXCHANGE;
    return call->kind == CALL_TRUNCATE || (call->kind >= CALL_CHMOD && call->kind <= CALL_REMOVEXATTR);
}

/* The guard would no longer know the copy for another name of a denied file. */
static int refuse_if_denied(const struct call *call, const char *path, const struct stat *status) {
    const struct judgement linked = judge_other_names(path, status);
    return linked.verdict == VERDICT_DENIED ? admit_refuse(call, path, &linked, NULL) : 0;
}

/* An unmapped file waits for EOVERFLOW, which shows that the kernel would have allowed the call. */
static int prepare_target(const struct call *call, const struct target *target) {
    if (!S_ISREG(target->status.st_mode) || target->status.st_nlink < 2 || !copies_up(call, target)) return 0;
    int errnum = call->kind == CALL_RENAME ? refuse_if_denied(call, target->path, &target->status) : 0;
    if (errnum || is_unmapped(&target->status)) return errnum;
    errnum = copy_up_file(target->path, &target->status);
    return errnum == EPERM ? 0 : errnum;
}

static bool holds_the_stage(const struct target *target) {
    return !target->errnum && target->path && path_within(plan()->project, target->path);
}

/* Changes are logged by path, so the stage has to stay where it is. A directory cannot be copied up once it
 * is somebody's working directory. */
int overlay_before(const struct call *call) {
    const struct target *source = &call->source, *target = &call->target;
    if (plan()->is_staged && call->kind == CALL_RENAME &&
        (holds_the_stage(source) || (call->flags == RENAME_EXCHANGE && holds_the_stage(target))))
        return EBUSY;
    if (!plan()->is_overlay || call->kind > CALL_CHDIR) return 0;
    if (call->kind == CALL_CHDIR)
        return staged_path(target) && S_ISDIR(target->status.st_mode) && is_unmapped(&target->status) &&
                       access(target->path, W_OK) == 0
                   ? EOVERFLOW
                   : 0;
    int errnum = prepare_target(call, source);
    return errnum ? errnum : prepare_target(call, target);
}

/* A copied-up file keeps the lower layer's inode number under its old name alone, until that is looked up
 * anew. No rename can replace a name with another of the same file. */
void overlay_after_link(const struct call *call) {
    const char *path = plan()->is_overlay ? staged_path(&call->source) : NULL;
    struct stat old, new;
    if (!path || lstat(path, &old) < 0 || lstat(call->target.path, &new) < 0 || old.st_ino == new.st_ino)
        return;
    const char *temporary = temporary_beside(path);
    mode_t mode = make_writable(path_parent(path));
    if (link(path, temporary) == 0 && (unlink(path) < 0 || rename(temporary, path) < 0) &&
        (link(temporary, path) == 0 || errno == EEXIST))
        unlink(temporary);
    put_mode_back(path_parent(path), mode);
}

/* What is left of a target once its descriptors are closed. */
struct touched {
    const char *path;
    bool is_copied_up;
};

static struct touched touched_by(const struct call *call, const struct target *target) {
    const char *path = staged_path(target);
    return (struct touched){path ? text_slice(path, strlen(path)) : NULL, copies_up(call, target)};
}

static int copy_up(const struct touched *touched) {
    struct stat status = {0};
    if (!touched->path) return 0;
    bool exists = lstat(touched->path, &status) == 0;
    if (S_ISDIR(status.st_mode)) return copy_up_directory(touched->path);
    int errnum = copy_up_directory(path_parent(touched->path));
    return errnum || !exists || !touched->is_copied_up ? errnum : copy_up_file(touched->path, &status);
}

/* The first attempt has an arena of its own, since its descriptors keep the directories from being looked up
 * anew. */
int overlay_retry(int (*attempt)(struct call *call, bool is_optional), struct call *call, bool is_optional) {
    struct touched source, target;
    if (!plan()->has_only_own_ids) return attempt(call, is_optional);
    {
        ARENA_SCOPE;
        int result = attempt(call, is_optional);
        if (result != EOVERFLOW || call->kind > CALL_CHDIR) return result;
        ARENA_USE(callers_arena);
        source = touched_by(call, &call->source);
        target = touched_by(call, &call->target);
    }
    int errnum = copy_up(&source);
    if (!errnum) errnum = copy_up(&target);
    if (errnum && errnum != EOVERFLOW && call->kind != CALL_CHDIR) return errnum;
    errnum = attempt(call, is_optional);
    if (errnum != EOVERFLOW || (!source.path && !target.path)) return errnum;
    if (call->kind == CALL_CHDIR) return call_chdir(call);
    return admit_refuse(
        call, source.path ? source.path : target.path, &(struct judgement){0},
        "the transaction could not stage a directory of another user or group while that was open; "
        "run it again, and the stage will start with all of those");
}

/* First, so that nothing is in two places when a file needs its other names. */
static int copy_up_tree(const struct call *call, const char *path) {
    ARENA_SCOPE;
    struct stat status;
    strings names = {0};
    if (lstat(path, &status) < 0) return errno;
    int errnum = refuse_if_denied(call, path, &status);
    if (errnum || !S_ISDIR(status.st_mode)) return errnum ? errnum : copy_up_file(path, &status);
    if (is_unmapped(&status) && (errnum = copy_up_directory(path))) return errnum;
    if (!directory_names(path, SIZE_MAX, &names)) return errno;
    EACH (name, &names)
        if (!errnum) errnum = copy_up_tree(call, path_join(path, *name));
    return errnum;
}

static int move_entry(const char *from, const char *to);

/* After a failure, each entry is back where it was. */
static int move_directory(const char *from, const char *to, const struct stat *status) {
    strings names = {0};
    size_t moved = 0;
    int errnum = 0;
    if (!directory_names(from, SIZE_MAX, &names) || mkdir(to, S_IRWXU) < 0 || chmod(to, S_IRWXU) < 0)
        return errno;
    while (moved < names.count &&
           !(errnum = move_entry(path_join(from, names.items[moved]), path_join(to, names.items[moved]))))
        moved++;
    copy_attributes(from, to);
    if (!errnum && !(errnum = result_of(rmdir(from)))) {
        (void)!lchown(to, (uid_t)-1, status->st_gid);
        chmod(to, (status->st_mode | S_IRWXU) & ALLPERMS);
        utimensat(AT_FDCWD, to, (struct timespec[]){status->st_atim, status->st_mtim}, 0);
        return 0;
    }
    while (moved-- > 0) move_entry(path_join(to, names.items[moved]), path_join(from, names.items[moved]));
    rmdir(to);
    return errnum;
}

static int move_entry(const char *from, const char *to) {
    ARENA_SCOPE;
    struct stat status;
    if (lstat(from, &status) < 0) return errno;
    mode_t mode = S_ISDIR(status.st_mode) ? make_writable(from) : 0;
    int errnum = result_of(rename(from, to));
    if (errnum == EXDEV && S_ISDIR(status.st_mode)) errnum = move_directory(from, to, &status);
    put_mode_back(errnum ? from : to, mode);
    return errnum;
}

static int make_movable(const struct call *call, const struct target *target) {
    const char *temporary = temporary_beside(target->path);
    if (!S_ISDIR(target->status.st_mode)) return 0;
    int errnum = outermost_unmapped(target->path) ? EOVERFLOW : copy_up_tree(call, target->path);
    if (!errnum) errnum = move_entry(target->path, temporary);
    return errnum ? errnum : move_entry(temporary, target->path);
}

/* After any other failure, EXDEV has a program such as mv try in its own way. */
int overlay_make_movable(const struct call *call) {
    if (!plan()->is_overlay || !staged_path(&call->source) || !staged_path(&call->target)) return EXDEV;
    int errnum = make_movable(call, &call->source);
    if (!errnum && call->flags == RENAME_EXCHANGE) errnum = make_movable(call, &call->target);
    return !errnum || errnum == EOVERFLOW || errnum == ENOSPC || errnum == EDQUOT || errnum == EACCES ? errnum
                                                                                                      : EXDEV;
}
