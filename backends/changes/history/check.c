#include "backends/changes/history/check.h"

#include "backends/changes/history/content.h"
#include "backends/changes/history/git_directories.h"
#include "backends/changes/history/links.h"
#include "backends/changes/history/states.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/progress.h"

#include <fcntl.h>

/* The git directory among whose objects, or those of Git LFS, the path lies; or NULL. */
static const char *git_directory_of_object(const char *path) {
    for (const char *at = path; (at = strstr(at, "/objects")); at++) {
        const char *rest = at + strlen("/objects"), *top = text_slice(path, (size_t)(at - path));
        if ((*rest && *rest != '/') || text_ends_with(rest, "/info/alternates")) continue;
        if (text_ends_with(top, "/lfs")) top = path_parent(top);
        if (text_ends_with(top, "/.git") || access(path_join(top, "HEAD"), F_OK) == 0) return top;
    }
    return text_ends_with(path, "/.git/lfs") ? path_parent(path) : NULL;
}

change_set changes_reversed(const struct history_entry *entry) {
    change_set set = {0};
    EACH (change, &entry->changes) {
        const char *git_directory = change->before.mode ? NULL : git_directory_of_object(change->path);
        const struct change *head =
            git_directory ? change_set_find(&entry->changes, path_join(git_directory, "HEAD")) : NULL;
        if (git_directory && (!head || head->before.mode)) continue;
        struct change reversed = *change;
        reversed.before = change->after;
        reversed.after = change->before;
        PUSH(&set, reversed);
    }
    return set;
}

struct check {
    const struct history *history;
    const struct history_entry *entry;
    const change_set *set;
    struct journal *journal;
    const char *opened; /* this directory, and those above it, need no other mode */
};

/* `to` is the mode that it is to end with. */
static bool open_directory(const struct check *check, const char *path, const struct found *found, mode_t to,
                           struct error *err) {
    mode_t mode = found->mark.mode;
    bool is_closed = (mode & S_IRWXU) != S_IRWXU && found->mark.uid == geteuid();
    if (!S_ISDIR(mode) || !check->journal || (!is_closed && (!to || to == mode))) return true;
    if (!journal_add(check->journal, (struct step){STEP_MODE, path, {.mode = mode}, .to = {.mode = to}}, err))
        return false;
    if (found->mark.uid != geteuid() && geteuid())
        return error_set(err, EPERM, "change the mode of %s", path);
    return !is_closed || content_set_mode(found->parent, found->name, mode | S_IRWXU) ||
           error_set(err, errno, "change the mode of %s", path);
}

static bool open_directories_above(struct check *check, const char *path, struct error *err) {
    const char *parent = path_parent(path);
    if (!check->journal || !path_within(parent, check->history->project) ||
        (check->opened && path_within(check->opened, parent)))
        return true;
    if (!open_directories_above(check, parent, err)) return false;
    check->opened = parent;
    ARENA_SCOPE;
    const struct found found = found_at(parent);
    ARENA_USE(callers_arena);
    return change_set_find(check->set, parent) || open_directory(check, parent, &found, found.mark.mode, err);
}

/* An object's name says what it holds, however it is compressed. */
static bool is_done(const struct check *check, const struct change *change, const struct found *found) {
    const struct file_state *after = &change->after;
    if (change->keeps_content) return found->mark.mode == after->mode;
    if (S_ISDIR(after->mode) && !S_ISDIR(change->before.mode)) return S_ISDIR(found->mark.mode);
    if (S_ISREG(after->mode) && S_ISREG(found->mark.mode) && !change->before.mode &&
        git_directory_of_object(change->path) && !strstr(change->path, "/info/"))
        return true;
    if (!state_is_found(check->entry, after, found)) return false;
    if (!state_has_attributes_of(check->entry, after, found) &&
        state_is_found(check->entry, &change->before, found))
        return false;
    /* It may change nothing but which names share a file. */
    return !(state_is_linked(after) || state_is_linked(&change->before)) ||
           (check->entry->kind != HISTORY_STAGED && found->mark.inode != change->before.identity.inode) ||
           !state_is_found(check->entry, &change->before, found);
}

static enum conflict check_state(const struct check *check, struct change *change,
                                 const struct found *found) {
    const struct file_state *before = &change->before;
    if (found->mark.mode == MODE_UNREADABLE) return CONFLICT_UNREADABLE;
    if ((change->dropped = is_done(check, change, found))) return CONFLICT_NONE;
    bool is_expected = change->keeps_content ? found->mark.mode == before->mode
                                             : state_is_same_index(before, found->mark.index_entries) ||
                                                   state_is_found(check->entry, before, found);
    if (is_expected && !change->is_mixed) return CONFLICT_NONE;
    /* The host's index is no worse than one that was only refreshed, or than one that stages the same. */
    change->dropped =
        change_is_refresh(change) || state_is_same_index(&change->after, found->mark.index_entries);
    return change->dropped ? CONFLICT_NONE : CONFLICT_CHANGED;
}

/* What the host has committed there needs the rest: the objects, HEAD and the config. */
static void keep_used_repositories(const change_set *set, enum conflict *conflicts) {
    const char *kept = NULL;
    for (size_t i = 0; i < set->count; i++) {
        ARENA_SCOPE;
        const struct change *change = &set->items[i];
        if (conflicts[i] == CONFLICT_NOT_EMPTY && !(kept && path_within(change->path, kept)) &&
            change_set_find(set, path_join(change->path, "HEAD")) &&
            change_set_find(set, path_join(change->path, "objects")))
            kept = change->path;
        if (kept && path_within(change->path, kept) && !change->dropped) conflicts[i] = CONFLICT_REPOSITORY;
    }
}

enum conflict *changes_check(const struct history *history, const struct history_entry *entry,
                             change_set *set, struct journal *journal, struct error *err) {
    enum conflict *conflicts = arena_alloc(set->count, sizeof *conflicts);
    struct check check = {history, entry, set, journal, NULL};
    for (size_t i = 0; i < set->count; i++) {
        struct change *change = &set->items[i];
        progress_advance(1);
        if (!open_directories_above(&check, change->path, err)) return NULL;
        ARENA_SCOPE;
        const struct found found = found_at(change->path);
        conflicts[i] = check_state(&check, change, &found);
        ARENA_USE(callers_arena);
        mode_t to = conflicts[i] || change->dropped ? found.mark.mode
                    : S_ISDIR(change->after.mode)   ? change->after.mode
                                                    : 0;
        if (!open_directory(&check, change->path, &found, to, err)) return NULL;
    }
    /* A half that stays may be a directory that cannot be emptied, and one that is refused may be a parent.
     */
    conflicts_check_directories(set, &(strings){0}, conflicts);
    keep_used_repositories(set, conflicts);
    if (git_directories_check(history->project, entry, set, conflicts))
        conflicts_check_directories(set, &(strings){0}, conflicts);
    return conflicts;
}
