#include "backends/linux/file_mediator/git/draft.h"

#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/git/checked_file.h"
#include "backends/linux/file_mediator/git/secret_config.h"
#include "backends/linux/file_mediator/git/tree_check.h"
#include "backends/linux/file_mediator/grant_lock.h"
#include "backends/linux/file_mediator/guest.h"
#include "backends/linux/file_mediator/recording.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"
#include "base/format/git_secrets.h"
#include "base/os/atomic_file.h"
#include "base/os/random.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/inotify.h>

enum { MAX_DRAFTS = 64, LAST_LOCK_TRIES = 30000 };

struct draft {
    int real, copy;              /* our own descriptions of the two files */
    int watch;                   /* for a guest */
    bool is_new;                 /* we made the real file, empty */
    bool has_changed, is_unsafe; /* for a guest */
};

static struct draft drafts[MAX_DRAFTS];
static size_t draft_count;
static int changes = -1; /* an inotify instance */

bool drafts_exist(void) { return draft_count; }

int drafts_real_file(const char *path) {
    struct stat wanted, status;
    if (lstat(path, &wanted) < 0) return -1;
    for (size_t i = 0; i < draft_count; i++)
        if (fstat(drafts[i].real, &status) == 0 && status.st_dev == wanted.st_dev &&
            status.st_ino == wanted.st_ino)
            return drafts[i].real;
    return -1;
}

/* Truncated first, so that a reader who does not wait never sees the new text run into the old. */
static bool overwrite(const struct draft *draft, struct bytes content) {
    struct stat status, real;
    if (fstat(draft->copy, &status) < 0 || fstat(draft->real, &real) < 0 || ftruncate(draft->real, 0) < 0)
        return false;
    if (pwrite(draft->real, content.data, content.length, 0) != (ssize_t)content.length) return false;
    /* Only the owner can set these, and the content is what counts. */
    if (real.st_uid == status.st_uid && fchmod(draft->real, (status.st_mode & ACCESSPERMS) | S_IRUSR) == 0)
        futimens(draft->real, (struct timespec[]){status.st_atim, status.st_mtim});
    return true;
}

static const char *copy_if_safe(const struct draft *draft, const char *path,
                                const struct judgement *judgement) {
    struct content content = {path, judgement, NULL, {"", 0}, {"", 0}};
    const char *why = git_content_read(draft->copy, judgement->git.kind, &content.after);
    if (!why) why = git_content_read(draft->real, judgement->git.kind, &content.before);
    if (!why) secret_config_restore(&content);
    if (!why && judgement->verdict == VERDICT_CHECKED) why = git_content_problem(&content);
    if (why) return why;
    if (recording_add_path(path)) return "it could not be saved for aasm undo";
    size_t hash_bytes = checked_file_before_change(&judgement->git);
    bool written = overwrite(draft, content.after);
    why = written ? NULL : text_format("it could not be written: %s", strerror(errno));
    checked_file_after_change(&judgement->git, hash_bytes);
    return why;
}

/* It is judged by the name that it has now. Returns whether it was unsafe, which is reported if this
 * `is_last`. */
static bool finish(const struct draft *draft, bool is_last) {
    char path[PATH_MAX] = "";
    struct stat status;
    if (fstat(draft->real, &status) < 0 || !status.st_nlink ||
        readlink(path_of_fd(draft->real), path, sizeof path - 1) < 0)
        return false;
    const struct judgement judgement =
        judge_change((struct change){CHANGE_CONTENT, path, S_IFREG, NULL, NULL});
    const char *why = judgement.verdict > VERDICT_CHECKED ? "it became protected while it was open"
                                                          : copy_if_safe(draft, path, &judgement);
    if (!why || !is_last) return why;
    admit_refuse(&(struct call){.action = ON_WRITE}, path, &judgement, why);
    if (draft->is_new && !status.st_size && !recording_add_path(path)) unlink(path);
    return true;
}

static void note_changes(void) {
    struct inotify_event event; /* those of a file have no name */
    while (read(changes, &event, sizeof event) == sizeof event)
        for (size_t i = 0; i < draft_count; i++)
            drafts[i].has_changed |= drafts[i].watch == event.wd && event.mask & IN_MODIFY;
}

bool drafts_follow(const struct call *call) {
    note_changes();
    for (struct draft *draft = drafts; draft < drafts + draft_count; draft++) {
        if (!draft->has_changed) continue;
        if (grant_lock_take(call)) return false;
        draft->has_changed = false;
        draft->is_unsafe = finish(draft, false);
    }
    return true;
}

static void retire(struct draft *draft) {
    if (draft->is_unsafe) finish(draft, true);
    inotify_rm_watch(changes, draft->watch);
    fd_drop(&draft->real);
    fd_drop(&draft->copy);
    memmove(draft, draft + 1, (size_t)(drafts + --draft_count - draft) * sizeof *draft);
}

/* The oldest that is closed, or else the oldest. */
static void make_room(void) {
    struct draft *draft = drafts;
    while (draft < drafts + draft_count && flock(draft->copy, LOCK_EX | LOCK_NB) < 0) draft++;
    retire(draft < drafts + draft_count ? draft : drafts);
}

void drafts_end(void) {
    const struct call none = {.notif.listener = -1};
    for (int tries = 0; tries < LAST_LOCK_TRIES && (grant_lock_take(&none) || !drafts_follow(&none)); tries++)
        usleep(1000);
    while (draft_count) retire(drafts);
    grant_lock_release();
}

static int watch_changes(int copy) {
    if (changes < 0) changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return inotify_add_watch(changes, path_of_fd(copy), IN_MODIFY);
}

/* While a draft is checked its lease is kept, so that a waiting reader gets the result. The checks read other
 * files of git's, so the other leases go first. */
void drafts_pause(void) {
    bool closed[MAX_DRAFTS];
    size_t kept = 0, count = draft_count;
    for (size_t i = 0; i < count; i++) {
        closed[i] = flock(drafts[i].copy, LOCK_EX | LOCK_NB) == 0;
        if (!closed[i]) fcntl(drafts[i].real, F_SETLEASE, F_UNLCK);
    }
    for (size_t i = 0; i < count; i++) {
        if (!closed[i]) {
            drafts[kept++] = drafts[i];
            continue;
        }
        finish(&drafts[i], true);
        fd_drop(&drafts[i].real);
        fd_drop(&drafts[i].copy);
    }
    draft_count = kept;
}

/* It fails while another has the file open, and on some file systems. The draft is then finished at the next
 * call, or within a few milliseconds. */
void drafts_resume(void) {
    for (size_t i = 0; i < draft_count && !serves_guest(); i++) fcntl(drafts[i].real, F_SETLEASE, F_WRLCK);
}

static int open_unnamed(int directory) {
    const char *random = random_hex(16),
               *name = random ? text_format(GUARDED_TEMPORARY_PREFIX "%s", random) : NULL;
    SCOPED_FD fd =
        name ? openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR) : -1;
    return fd >= 0 && unlinkat(directory, name, 0) == 0 && fchmod(fd, S_IRUSR | S_IWUSR) == 0 ? fd_take(&fd)
                                                                                              : -1;
}

/* The program's descriptor, or -1. */
static int fill(const struct call *call, const struct judgement *judgement, const struct draft *draft) {
    struct bytes content = {"", 0};
    struct stat status;
    errno = EFBIG;
    if (!(call->flags & O_TRUNC) && git_content_read(draft->real, judgement->git.kind, &content)) return -1;
    if (secret_config_at(call->target.path)) {
        const char *shown = git_secrets_hide(content.data);
        content = (struct bytes){shown, strlen(shown)};
    }
    if (!fd_write_all(draft->copy, content.data, content.length) || fstat(draft->real, &status) < 0)
        return -1;
    SCOPED_FD theirs = reopen_fd(draft->copy, (int)call->flags & ~(O_CREAT | O_EXCL | O_NOFOLLOW));
    if (theirs < 0 || fchmod(theirs, status.st_mode & ACCESSPERMS) < 0 || flock(theirs, LOCK_EX) < 0)
        return -1;
    return fd_take(&theirs);
}

int draft_open(struct call *call, const struct judgement *judgement) {
    struct target *target = &call->target;
    bool is_new = !target->status.st_mode;
    /* Git would stop at an empty one, which is what a killed run would leave. */
    if (is_new && judgement->git.kind == GIT_FILE_COMMONDIR &&
        !git_common_of_record(judgement->git.git_dir, NULL))
        return admit_refuse(call, target->path, judgement, "git would read config from where it leads");
    if (draft_count == MAX_DRAFTS && serves_guest()) make_room();
    if (draft_count == MAX_DRAFTS)
        return admit_refuse(call, target->path, judgement, "too many of git's files are open for writing");
    int errnum = is_new ? tree_check_arrival(call, target, S_IFREG) : resolve_directory(target);
    if (errnum || caller_adopt_umask(call) < 0) return errnum ? errnum : errno;
    SCOPED_FD copy = open_unnamed(target->directory);
    if (copy < 0) return errno;
    SCOPED_FD real = is_new ? openat(target->directory, target->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                                     call->mode | S_IRUSR)
                            : reopen_fd(target->file, O_RDWR);
    if (is_new && real >= 0) recording_note_writer(real);
    const struct draft draft = {real, copy, .is_new = is_new};
    int watch = real >= 0 && serves_guest() ? watch_changes(copy) : 0;
    int theirs = real < 0 || watch < 0 ? -1 : fill(call, judgement, &draft);
    if (theirs < 0) return errno;
    drafts[draft_count++] =
        (struct draft){fd_take(&real), fd_take(&copy), watch, is_new, .has_changed = true};
    /* The caller must find the lease in place, and our copy of its descriptor closed. */
    drafts_resume();
    int number = notif_add_descriptor(&call->notif, theirs, call->flags & O_CLOEXEC, false);
    errnum = errno;
    if (number < 0) fd_drop(&drafts[--draft_count].copy), fd_drop(&drafts[draft_count].real);
    close(theirs);
    if (number < 0) return errnum;
    notif_answer_value(&call->notif, number);
    return ANSWERED;
}
