/* Calls that give a file another name. What arrives at a name that is not plain is copied, since the program
 * may have kept a descriptor of it. */
#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/discovery.h"
#include "backends/linux/file_mediator/git/checked_file.h"
#include "backends/linux/file_mediator/git/tree_check.h"
#include "backends/linux/file_mediator/overlay.h"
#include "backends/linux/file_mediator/resolve.h"
#include "backends/linux/file_mediator/views.h"
#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/os/landlock.h"
#include "base/os/random.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>

enum { CHUNK_BYTES = 1 << 24 };

/* The judgements on a call's two paths. */
struct move {
    struct call *call;
    struct judgement from, to;
    const char *link; /* the source's text, if it is a symlink */
};

static const char *text_of_symlink(const struct target *source) {
    char text[PATH_MAX] = "";
    if (!S_ISLNK(source->status.st_mode)) return NULL;
    ssize_t length = source->file >= 0
                         ? readlinkat(source->file, "", text, sizeof text - 1)
                         : readlinkat(source->directory, path_name(source->path), text, sizeof text - 1);
    return text_slice(text, length > 0 ? (size_t)length : 0);
}

static int open_source(const struct target *source) {
    int file =
        source->file >= 0
            ? source->file
            : keep_fd(openat(source->directory, path_name(source->path), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    return file < 0 ? -1 : keep_fd(reopen_fd(file, O_RDONLY | O_NONBLOCK));
}

bool copy_file(int from, int to, const struct stat *status) {
    for (ssize_t sent = 1; sent;)
        if ((sent = sendfile(to, from, NULL, CHUNK_BYTES)) < 0) return false;
    return fchmod(to, status->st_mode & ACCESSPERMS) == 0 &&
           futimens(to, (struct timespec[]){status->st_atim, status->st_mtim}) == 0;
}

static int copy_symlink(const struct move *move) {
    struct target *target = &move->call->target;
    if (target->view)
        return admit_replace_view(move->call, &move->to, target, S_IFLNK | ACCESSPERMS, move->link);
    if (target->status.st_mode && unlinkat(target->directory, target->name, 0) < 0) return errno;
    return symlinkat(move->link, target->directory, target->name) == 0 ? 0 : errno;
}

/* Between a view and anything else, where the kernel would answer EXDEV, which few programs handle. */
static int copy_to_target(const struct move *move) {
    struct call *call = move->call;
    struct target *target = &call->target;
    if (move->link) return copy_symlink(move);
    if (!S_ISREG(call->source.status.st_mode)) return EXDEV;
    int from = open_source(&call->source);
    if (from < 0) return errno;
    if (!target->view) {
        struct atomic_file file =
            atomic_file_open_guarded(target->directory, target->name, S_IRUSR | S_IWUSR);
        return atomic_file_finish(&file, file.fd >= 0 && copy_file(from, file.fd, &call->source.status))
                   ? 0
                   : errno;
    }
    int errnum = admit_replace_view(call, &move->to, target, S_IFREG | S_IRUSR | S_IWUSR, NULL);
    if (errnum) return errnum;
    SCOPED_FD to = reopen_fd(target->file, O_WRONLY);
    return to >= 0 && copy_file(from, to, &call->source.status) ? 0 : errno;
}

/* A rebase whose list has new commands goes on in a held version. */
static int install_checked(struct move *move) {
    struct call *call = move->call;
    const char *why = NULL;
    int from = open_source(&call->source),
        errnum = from < 0 ? errno : checked_file_install(&move->to, &call->target, from, &why);
    if (!why) return errnum;
    if (move->to.git.kind != GIT_FILE_TODO || !admit_can_hold(call))
        return admit_refuse(call, call->target.path, &move->to, why);
    move->to.verdict = VERDICT_PROTECTED;
    errnum = admit_target(call, &move->to, &call->target, 0);
    return errnum ? errnum : copy_to_target(move);
}

static struct judgement judge_destination(const struct move *move) {
    const struct call *call = move->call;
    const struct judgement arriving = admit_judge(
        &call->target,
        (struct change){CHANGE_ARRIVE, .type = call->source.status.st_mode & S_IFMT, .link = move->link});
    bool changes_type =
        call->target.status.st_mode && (call->target.status.st_mode ^ call->source.status.st_mode) & S_IFMT;
    const struct judgement replaced =
        changes_type ? admit_judge(&call->target, (struct change){.kind = CHANGE_LEAVE}) : arriving;
    return replaced.verdict > arriving.verdict ? replaced : arriving;
}

static int rename_once(const struct call *call) {
    const struct target *source = &call->source, *target = &call->target;
    return renameat2(source->directory, source->name, target->directory, target->name, call->flags) == 0
               ? 0
               : errno;
}

static int rename_as_asked(const struct call *call) {
    int errnum = rename_once(call);
    if (errnum != EXDEV) return errnum;
    errnum = overlay_make_movable(call);
    return errnum ? errnum : rename_once(call);
}

/* Landlock's rights go with a directory's place, and the guard's with its path, so neither may change under
 * them. */
static int check_directory_move(const struct call *call, const struct target *source,
                                const struct target *target) {
    bool was_guarded = area_of_name(source) & RULE_GUARDED, will_be = area_of_name(target) & RULE_GUARDED;
    if (!S_ISDIR(source->status.st_mode)) return 0;
    if (!was_guarded && area_holds_a_rule(source->path)) return EBUSY;
    /* The program could change it while we look through it. */
    if (!was_guarded) return will_be ? EXDEV : 0;
    if (path_within(target->path, source->path)) return 0;
    discovery_invalidate();
    return tree_check_move(call, source->path, target->path);
}

static int check_plain_move(const struct call *call, const struct target *source,
                            const struct target *target) {
    int errnum = check_directory_move(call, source, target);
    if (!errnum) errnum = tree_check_departure(call, source);
    return errnum ? errnum : tree_check_arrival(call, target, source->status.st_mode & S_IFMT);
}

static int exchange(const struct move *move) {
    const struct call *call = move->call;
    const struct target *source = &call->source, *target = &call->target;
    if (!target->status.st_mode) return ENOENT;
    const struct judgement judgements[] = {
        move->from,
        admit_judge(source, (struct change){CHANGE_ARRIVE, .type = target->status.st_mode & S_IFMT}),
        move->to, admit_judge(target, (struct change){.kind = CHANGE_LEAVE})};
    for (size_t i = 0; i < COUNT(judgements); i++)
        if (judgements[i].verdict)
            return admit_refuse(call, i < 2 ? source->path : target->path, &judgements[i], NULL);
    int errnum = check_plain_move(call, source, target);
    if (!errnum) errnum = check_plain_move(call, target, source);
    return errnum ? errnum : rename_as_asked(call);
}

static int futility_of_rename(const struct call *call) {
    mode_t from = call->source.status.st_mode, to = call->target.status.st_mode;
    if (!from) return ENOENT;
    if (to && call->flags & RENAME_NOREPLACE) return EEXIST;
    if (!S_ISDIR(from) && (text_ends_with(call->source.name, "/") || text_ends_with(call->target.name, "/")))
        return ENOTDIR;
    return !to || S_ISDIR(from) == S_ISDIR(to) ? 0 : S_ISDIR(to) ? EISDIR : ENOTDIR;
}

static bool is_within_one_view(const struct call *call) {
    const char *top = views_top_of(call->source.path);
    return top && !call->source.view && !call->target.view && path_within(call->target.path, top);
}

static int remove_source(const struct move *move) {
    struct target *source = &move->call->source;
    if (source->view) return admit_replace_view(move->call, &move->from, source, 0, NULL);
    if (move->from.verdict == VERDICT_CHECKED) return checked_file_remove(move->call, &move->from, source);
    return unlinkat(source->directory, source->name, 0) == 0 ? 0 : errno;
}

static int rename_with_care(struct move *move) {
    struct call *call = move->call;
    int errnum = admit_target(call, &move->from, &call->source, futility_of_rename(call));
    if (!errnum) errnum = admit_target(call, &move->to, &call->target, futility_of_rename(call));
    if (!errnum) errnum = futility_of_rename(call);
    if (errnum || text_equal(call->source.path, call->target.path)) return errnum;
    if (is_within_one_view(call)) {
        errnum = check_directory_move(call, &call->source, &call->target);
        return errnum ? errnum : rename_as_asked(call);
    }
    if (S_ISDIR(call->source.status.st_mode)) return EXDEV;
    if (move->from.verdict == VERDICT_CHECKED)
        errnum = checked_file_may_leave(call, &move->from, &call->source);
    if (!errnum && !move->from.verdict) errnum = tree_check_departure(call, &call->source);
    if (!errnum && !move->to.verdict)
        errnum = tree_check_arrival(call, &call->target, call->source.status.st_mode & S_IFMT);
    if (!errnum) errnum = move->to.verdict == VERDICT_CHECKED ? install_checked(move) : copy_to_target(move);
    return errnum ? errnum : remove_source(move);
}

static int link_file(int file, int directory, const char *name) {
    return linkat(AT_FDCWD, path_of_fd(file), directory, name, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
}

/* Outside the mediated directories, the program can give the source's name to something else at any time. So
 * what was judged is held by a descriptor, and arrives as a hard link. */
static int pin_source(struct target *source) {
    source->file =
        keep_fd(openat(source->directory, path_name(source->path), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    return source->file >= 0 && fstat(source->file, &source->status) == 0 ? 0 : errno;
}

static int rename_pinned(const struct call *call) {
    const struct target *source = &call->source, *target = &call->target;
    if (source->status.st_dev == target->status.st_dev && source->status.st_ino == target->status.st_ino)
        return 0;
    if (faccessat(source->directory, ".", W_OK, 0) < 0) return errno;
    const char *random = random_hex(16);
    if (!random) return errno;
    const char *temporary = text_format(GUARDED_TEMPORARY_PREFIX "%s", random);
    int errnum = link_file(source->file, target->directory, temporary);
    if (errnum) return errnum == EPERM || errnum == EMLINK ? EXDEV : errnum;
    if (renameat2(target->directory, temporary, target->directory, target->name, call->flags) < 0) {
        errnum = errno;
        unlinkat(target->directory, temporary, 0);
        return errnum;
    }
    return unlinkat(source->directory, source->name, 0) == 0 || errno == ENOENT ? 0 : errno;
}

static int rename_plain(const struct call *call, bool is_pinned) {
    const struct target *source = &call->source, *target = &call->target;
    int futile = futility_of_rename(call);
    if (futile && is_pinned) return futile;
    int errnum = futile ? 0 : check_plain_move(call, source, target);
    if (errnum) return errnum;
    return is_pinned ? rename_pinned(call) : rename_as_asked(call);
}

int call_rename(struct call *call) {
    struct target *source = &call->source, *target = &call->target;
    uint32_t from = area_of_name(source), to = area_of_name(target);
    if (call->flags && call->flags != RENAME_NOREPLACE && call->flags != RENAME_EXCHANGE)
        return source->redirected || target->redirected ? EINVAL : CONTINUE;
    if ((source->redirected || target->redirected) && !source->errnum && !target->errnum &&
        (source->directory < 0 || target->directory < 0))
        return source->directory >= 0 && call->flags == RENAME_NOREPLACE ? EEXIST : EBUSY;
    if (!area_is_ours(from | to, call) || !(from & to & RIGHTS_REMOVE))
        return leave_to_kernel(source->errnum ? source : target);
    if (!source->status.st_mode) return ENOENT;
    if (!((from | to) & RULE_MEDIATED)) return rename_as_asked(call);
    if (call->flags == RENAME_EXCHANGE && !(from & to & RULE_MEDIATED)) return EXDEV;
    bool is_pinned = !(from & RULE_MEDIATED);
    int errnum = is_pinned ? pin_source(source) : 0;
    if (errnum) return errnum;
    struct move move = {call, admit_judge(source, (struct change){.kind = CHANGE_LEAVE}),
                        .link = text_of_symlink(source)};
    move.to = judge_destination(&move);
    if (call->flags == RENAME_EXCHANGE) return exchange(&move);
    return move.from.verdict || move.to.verdict ? rename_with_care(&move) : rename_plain(call, is_pinned);
}

static int link_as_asked(const struct call *call) {
    int errnum = link_file(call->source.file, call->target.directory, call->target.name);
    if (!errnum) overlay_after_link(call);
    return errnum;
}

/* Before Linux 6.10 the flag takes a capability. */
static bool may_link_descriptors(void) {
    return linkat(AT_FDCWD, "/", AT_FDCWD, "/", AT_EMPTY_PATH) == 0 || errno != ENOENT;
}

/* A second name for a file that is not plain would be a way to write it. */
int call_link(struct call *call) {
    struct target *source = &call->source, *target = &call->target;
    uint32_t from = source->errnum || !source->path || source->foreign ? 0 : area_of(source->path),
             to = area_of_name(target);
    if (call->flags & ~(unsigned)(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)) return EINVAL;
    if (call->flags & AT_EMPTY_PATH && !may_link_descriptors()) return ENOENT;
    if (source->errnum) return call->flags & AT_EMPTY_PATH ? source->errnum : leave_to_kernel(source);
    if (!source->status.st_mode) return ENOENT;
    if (target->status.st_mode) return EEXIST;
    /* The kernel accepts AT_EMPTY_PATH only from whoever opened the descriptor, which may have been us. */
    bool is_ours = area_is_ours(from | to, call) || (from && call->flags & AT_EMPTY_PATH);
    if (is_ours && target->errnum) return target->errnum;
    if (!is_ours || !to) return leave_to_kernel(target);
    if (text_ends_with(target->name, "/")) return ENOENT;
    if (!(from & RIGHT_REFER)) return EXDEV;
    if (S_ISDIR(source->status.st_mode)) return link_as_asked(call);
    struct move move = {call, admit_judge(source, (struct change){0}), .link = text_of_symlink(source)};
    move.to = admit_judge(
        target, (struct change){CHANGE_ARRIVE, .type = source->status.st_mode & S_IFMT, .link = move.link});
    bool is_held = move.from.verdict == VERDICT_PROTECTED && move.to.verdict == VERDICT_PROTECTED &&
                   admit_can_hold(call);
    if (move.from.verdict && !is_held) return admit_refuse(call, source->path, &move.from, NULL);
    int errnum = admit_target(call, &move.from, source, 0);
    if (!errnum) errnum = admit_target(call, &move.to, target, target->status.st_mode ? EEXIST : 0);
    if (errnum || target->status.st_mode) return errnum ? errnum : EEXIST;
    if (move.to.verdict)
        return move.to.verdict == VERDICT_CHECKED ? install_checked(&move) : copy_to_target(&move);
    errnum = tree_check_arrival(call, target, source->status.st_mode & S_IFMT);
    return errnum ? errnum : link_as_asked(call);
}
