#include "backends/changes/history/git_directories.h"

#include "backends/changes/history/states.h"
#include "base/fd.h"
#include "base/path.h"

#include <strings.h>

static const char *const checked_names[] = {"config", "config.worktree", "commondir", "hooks"};

/* The paths that would be the other half to what the change writes. What is called .git is checked whatever
 * it holds. */
static strings other_halves(const char *project, const struct change *change) {
    bool is_new = (change->before.mode ^ change->after.mode) & S_IFMT;
    strings found = {0};
    for (const char *path = change->path; change->after.mode && path[1] && !text_equal(path, project);
         path = path_parent(path)) {
        const char *directory = path_parent(path), *name = path_name(path);
        if (text_equal(path_name(directory), ".git")) continue;
        for (size_t i = 0; i < COUNT(checked_names); i++) {
            if (strcasecmp(name, checked_names[i]) == 0) PUSH(&found, path_join(directory, "HEAD"));
            if (is_new && path == change->path && strcasecmp(name, "HEAD") == 0)
                PUSH(&found, path_join(directory, checked_names[i]));
        }
    }
    return found;
}

struct pairing {
    const struct history_entry *entry;
    const change_set *set;
    const enum conflict *conflicts;
    struct timespec start; /* of the entry */
};

/* Whether the project would be left with something at or beneath `path` that the program's view did not have
 * beside the other half. What a HEAD holds makes no difference. */
static bool is_unforeseen(const struct pairing *pairing, const char *path, bool is_head) {
    ARENA_SCOPE;
    const struct history_entry *entry = pairing->entry;
    const struct change *change = change_set_find(&entry->changes, path),
                        *chosen = change_set_find(pairing->set, path);
    const struct found found = found_at(path);
    strings names = {0};
    if (!found.mark.mode) return false;
    if (change) {
        const struct file_state *seen = entry->kind == HISTORY_STAGED ? &change->after : &change->before;
        bool is_made = chosen && !pairing->conflicts[chosen - pairing->set->items];
        if (is_head && seen->mode) return false;
        if (!is_made && !state_is_found(entry, seen, &found)) return true;
    } else if (is_head || !S_ISDIR(found.mark.mode)) {
        return time_is_after(found.mark.changed, pairing->start);
    }
    if (!S_ISDIR(found.mark.mode)) return false;
    if (!directory_names(path, SIZE_MAX, &names)) return true;
    EACH (name, &names)
        if (is_unforeseen(pairing, path_join(path, *name), false)) return true;
    return false;
}

bool git_directories_check(const char *project, const struct history_entry *entry, const change_set *set,
                           enum conflict *conflicts) {
    const uint64_t made = history_time(entry);
    const struct timespec created = {(time_t)(made / 1000000), (long)(made % 1000000) * 1000};
    const struct pairing pairing = {entry, set, conflicts,
                                    entry->kind == HISTORY_STAGED ? entry->started : created};
    bool any = false;
    for (size_t i = 0; i < set->count; i++) {
        ARENA_SCOPE;
        if (conflicts[i] || set->items[i].dropped) continue;
        const strings halves = other_halves(project, &set->items[i]);
        EACH (half, &halves)
            if (is_unforeseen(&pairing, *half, text_equal(path_name(*half), "HEAD")))
                conflicts[i] = CONFLICT_GIT_DIRECTORY;
        any |= conflicts[i] != CONFLICT_NONE;
    }
    return any;
}

static bool leaves_the_hosts(const change_set *set, const char *half) {
    bool is_head = text_equal(path_name(half), "HEAD");
    const struct change *head = change_set_find(set, half);
    if (is_head) return head && head->dropped && !head->after.mode;
    EACH (change, set)
        if (change->dropped && change->before.mode && path_within(change->path, half)) return true;
    return false;
}

void git_directories_protect(const char *project, struct history_entry *entry) {
    EACH (change, &entry->changes) {
        const strings halves = change->dropped ? (strings){0} : other_halves(project, change);
        EACH (half, &halves)
            if (leaves_the_hosts(&entry->changes, *half)) PUSH(&entry->protected, change->path);
    }
}
