#include "backends/changes/history/journal.h"

#include "backends/changes/history/content.h"
#include "backends/changes/history/states.h"
#include "base/fd.h"
#include "base/os/remove.h"
#include "base/path.h"
#include "base/progress.h"

#include <fcntl.h>
#include <stdio.h>

enum { JOURNAL_VERSION = 1 };

static const char *path_of(const struct history *history) {
    return text_format("%s.commit", history->prefix);
}

static void code_side(struct codec *codec, struct file_state *state) {
    code_number(codec, &state->mode);
    code_text(codec, &state->content);
    code_plain(codec, &state->modified, sizeof state->modified);
}

static void code_step(struct codec *codec, struct step *step) {
    code_revision(codec, JOURNAL_VERSION);
    code_number(codec, &step->kind);
    code_text(codec, &step->path);
    code_side(codec, &step->from);
    code_side(codec, &step->to);
    code_text(codec, &step->temporary);
}

bool journal_begin(const struct history *history, struct journal *out, struct error *err) {
    *out = (struct journal){.path = path_of(history)};
    out->fd = open(out->path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    return out->fd >= 0 || error_set(err, errno, "create %s", out->path);
}

bool journal_add(struct journal *journal, struct step step, struct error *err) {
    struct buffer record = {0};
    code_step(&(struct codec){.output = &record}, &step);
    if (!fd_write_all(journal->fd, record.data, record.length))
        return error_set(err, errno, "write %s", journal->path);
    if (step.kind == STEP_MARK) return journal->has_mark = true;
    journal->before_mark += (off_t)record.length;
    PUSH(&journal->steps, step);
    return true;
}

const char *step_new_name(const struct step *step) { return text_format("%s-new", step->temporary); }

static const char *old_name(const struct step *step) { return text_format("%s-old", step->temporary); }

static bool exists(int parent, const char *name) {
    return faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Which of the three names exist says how far a swap has come. */
static bool is_swapped(const struct step *step, int parent) {
    return step->to.mode ? !exists(parent, step_new_name(step))
                         : exists(parent, old_name(step)) || !exists(parent, path_name(step->path));
}

static bool swap(const struct step *step, int parent) {
    const char *name = path_name(step->path);
    if (is_swapped(step, parent)) return true;
    if (step->from.mode && !exists(parent, old_name(step)) &&
        renameat(parent, name, parent, old_name(step)) < 0)
        return false;
    return !step->to.mode || renameat(parent, step_new_name(step), parent, name) == 0;
}

static bool swap_back(const struct step *step, int parent) {
    const char *name = path_name(step->path);
    if (step->to.mode && is_swapped(step, parent) && renameat(parent, name, parent, step_new_name(step)) < 0)
        return false;
    return renameat(parent, old_name(step), parent, name) == 0 || errno == ENOENT;
}

/* Only the owner can set the mode and the time. */
static bool overwrite(const struct file_state *state, int parent, const char *name) {
    const int flags = O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    if (!content_equal(parent, name, state->content)) {
        SCOPED_FD from = content_open(AT_FDCWD, state->content);
        if (faccessat(parent, name, W_OK, 0) < 0) content_set_mode(parent, name, state->mode | S_IWUSR);
        SCOPED_FD to = from >= 0 ? openat(parent, name, flags) : -1;
        if (to < 0 || !content_copy(from, to) || fsync(to) < 0) return false;
    }
    content_restore_attributes(parent, name, state->content);
    if (content_set_mode(parent, name, state->mode))
        utimensat(parent, name, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, state->modified},
                  AT_SYMLINK_NOFOLLOW);
    return true;
}

static bool take(const struct step *step, bool forward) {
    ARENA_SCOPE;
    const struct file_state *state = forward ? &step->to : &step->from;
    if (step->kind > STEP_MODE || (step->kind == STEP_MODE && (S_ISDIR(step->from.mode) || !state->mode)))
        return true;
    SCOPED_FD parent = open_parent(AT_FDCWD, step->path);
    const char *name = path_name(step->path);
    if (parent < 0) return false;
    if (step->kind == STEP_MODE) return content_set_mode(parent, name, state->mode);
    if (step->kind == STEP_SWAP) return (forward ? swap : swap_back)(step, parent);
    return overwrite(state, parent, name);
}

static void remove_temporaries(const struct step *step) {
    ARENA_SCOPE;
    const char *const names[] = {step_new_name(step), old_name(step)};
    SCOPED_FD parent = open_parent(AT_FDCWD, step->path);
    for (size_t i = 0; i < COUNT(names) && parent >= 0; i++)
        if (unlinkat(parent, names[i], 0) < 0 && errno != ENOENT) remove_tree(parent, names[i]);
}

/* Directories get their modes last, and from the deepest up, since the rest needs to write and search them.
 * If an entry cannot be adopted, the journal stays for the next command.
 */
static void clean_up(struct journal *journal, bool forward) {
    bool is_complete = true;
    EACH (step, &journal->steps) {
        if (step->kind == STEP_SWAP) remove_temporaries(step);
        if (step->kind == STEP_ENTRY && forward) is_complete &= history_adopt(step->path, &(struct error){0});
        if (step->kind == STEP_ENTRY && !forward) history_abandon(step->path);
    }
    for (size_t i = journal->steps.count; i-- > 0;) {
        ARENA_SCOPE;
        const struct step *step = &journal->steps.items[i];
        mode_t mode = forward ? step->to.mode : step->from.mode;
        SCOPED_FD parent = step->kind == STEP_MODE && S_ISDIR(step->from.mode) && mode
                               ? open_parent(AT_FDCWD, step->path)
                               : -1;
        if (parent >= 0) content_set_mode(parent, path_name(step->path), mode);
    }
    if (is_complete) unlink(journal->path);
    fd_drop(&journal->fd);
}

void journal_abandon(struct journal *journal) { clean_up(journal, false); }

/* A step that was taken back is as one that was never taken, so a kill in here leaves a journal that can
 * still be finished. */
static bool take_back(struct journal *journal, size_t count, struct error *err) {
    const struct error cause = *err;
    for (size_t i = count; i-- > 0;)
        if (!take(&journal->steps.items[i], false))
            return error_set(err, errno,
                             "%s; the project is half changed until that is mended and another aasm command "
                             "is run there, since restoring %s failed too",
                             cause.text, journal->steps.items[i].path);
    if (ftruncate(journal->fd, journal->before_mark) < 0)
        return error_set(err, errno, "%s; write %s", cause.text, journal->path);
    clean_up(journal, false);
    return false;
}

static bool take_all(struct journal *journal, size_t to_take_back, struct error *err) {
    progress_continue("writing the changes", 0);
    for (size_t i = 0; i < journal->steps.count; i++, progress_advance(0))
        if (!take(&journal->steps.items[i], true)) {
            error_set(err, errno, "nothing was changed: write %s", journal->steps.items[i].path);
            return take_back(journal, to_take_back > i ? to_take_back : i + 1, err);
        }
    clean_up(journal, true);
    return true;
}

bool journal_finish(struct journal *journal, struct error *err) {
    if (journal_add(journal, (struct step){.kind = STEP_MARK}, err) &&
        (fsync(journal->fd) == 0 || error_set(err, errno, "write %s", journal->path)))
        return take_all(journal, 0, err);
    return take_back(journal, 0, err);
}

bool journal_exists(const struct history *history) { return access(path_of(history), F_OK) == 0; }

static bool was_modified_after(int parent, const char *name, struct timespec time) {
    ARENA_SCOPE;
    struct stat status;
    strings names = {0};
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return false;
    if (time_is_after(status.st_mtim, time)) return true;
    SCOPED_FD inner = S_ISDIR(status.st_mode) && directory_names_at(parent, name, SIZE_MAX, &names)
                          ? fd_open_exact(parent, name)
                          : -1;
    EACH (entry, &names)
        if (was_modified_after(inner, *entry, time)) return true;
    return false;
}

/* The user may have gone on working since the kill. */
static bool has_become_the_users(const struct step *step, struct timespec marked) {
    SCOPED_FD parent = open_parent(AT_FDCWD, step->path);
    const char *name = path_name(step->path);
    if (parent < 0) return errno == ENOENT;
    if (step->kind == STEP_OVERWRITE)
        return !content_is_start(parent, name, step->from.content) &&
               !content_is_start(parent, name, step->to.content);
    if (step->kind != STEP_SWAP || is_swapped(step, parent))
        return step->kind != STEP_SWAP && !exists(parent, name);
    return !step->from.mode || exists(parent, old_name(step))
               ? exists(parent, name)
               : !exists(parent, name) || was_modified_after(parent, name, marked);
}

static void leave_out_the_users(struct journal *journal, struct timespec marked, strings *notes) {
    EACH (step, &journal->steps) {
        if (step->kind > STEP_MODE || S_ISDIR(step->kind == STEP_MODE ? step->from.mode : 0) ||
            !has_become_the_users(step, marked))
            continue;
        PUSH(notes, text_format("%s has changed since, and stays as it is", step->path));
        if (step->kind == STEP_SWAP) remove_temporaries(step);
        step->kind = STEP_MARK;
    }
}

bool journal_recover(const struct history *history, struct recovery *out, struct error *err) {
    strings *notes = &out->notes;
    struct journal journal = {path_of(history), .fd = open(path_of(history), O_RDWR | O_APPEND | O_CLOEXEC)};
    struct buffer content = {0};
    struct stat status;
    if (journal.fd < 0) return errno == ENOENT || error_set(err, errno, "open %s", journal.path);
    if (fstat(journal.fd, &status) < 0 || !fd_read_all(journal.fd, SIZE_MAX, &content))
        return error_set(err, errno, "read %s", journal.path);
    for (struct codec codec = {.input = {content.data, content.length}};
         codec.input.length && !journal.has_mark;) {
        struct step step = {0};
        journal.before_mark = (off_t)(content.length - codec.input.length);
        code_step(&codec, &step);
        if (codec.damaged) break;
        journal.has_mark = step.kind == STEP_MARK;
        if (!journal.has_mark) PUSH(&journal.steps, step);
    }
    PUSH(notes, text_format("an apply or an undo in %s was interrupted, and %s", history->project,
                            journal.has_mark ? "is now being finished" : "had changed nothing"));
    if (!journal.has_mark) return journal_abandon(&journal), true;
    leave_out_the_users(&journal, status.st_mtim, notes);
    if (!(out->has_finished = take_all(&journal, journal.steps.count, err)))
        PUSH(notes, text_format("%s", err->text));
    fd_drop(&journal.fd);
    return !journal_exists(history) ||
           (out->has_finished &&
            error_set(err, 0, "its record cannot be stored; make room in %s", history->state));
}
