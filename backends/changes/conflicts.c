#include "backends/changes/conflicts.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>

#define AS_REASON(id, token, reason) [id] = (reason),

const char *conflict_token(enum conflict conflict) {
    static const char *const tokens[] = {CONFLICTS(AS_TOKEN)};
    return tokens[conflict];
}

const char *conflict_reason(enum conflict conflict) {
    static const char *const reasons[] = {CONFLICTS(AS_REASON)};
    return reasons[conflict];
}

struct file_state host_state(const char *path, const strings *absent) {
    return strings_contain(absent, path) ? (struct file_state){0} : file_state_at(path);
}

bool change_is_done(const struct change *change, const struct file_state *host) {
    bool makes_directory = S_ISDIR(change->after.mode) && !S_ISDIR(change->before.mode);
    return makes_directory ? S_ISDIR(host->mode) : file_state_equal(&change->after, host);
}

struct check {
    const change_set *set;
    const strings *absent;
    enum conflict *found;
};

/* The change of `path`, if it has no conflict so far. */
static const struct change *applicable(const struct check *check, const char *path) {
    const struct change *change = change_set_find(check->set, path);
    return change && !change->dropped && !check->found[change - check->set->items] ? change : NULL;
}

static enum conflict check_state(const struct check *check, const struct change *change) {
    if (change != change_set_find(check->set, change->path)) return CONFLICT_SUPERSEDED;
    struct file_state host = host_state(change->path, check->absent);
    if (host.mode == MODE_UNREADABLE) return CONFLICT_UNREADABLE;
    return file_state_equal(&host, &change->before) ? CONFLICT_NONE : CONFLICT_CHANGED;
}

static enum conflict check_emptied(const struct check *check, const struct change *change) {
    strings names = {0};
    if (!S_ISDIR(change->before.mode) || S_ISDIR(change->after.mode)) return CONFLICT_NONE;
    SCOPED_FD parent = open_parent(AT_FDCWD, change->path);
    if (!directory_names_at(parent, path_name(change->path), SIZE_MAX, &names)) return CONFLICT_UNREADABLE;
    EACH (name, &names) {
        const struct change *inner = applicable(check, path_join(change->path, *name));
        struct stat status;
        /* A program's sockets are not recorded, and hold nothing. */
        if (!inner && lstat(path_join(change->path, *name), &status) == 0 && S_ISSOCK(status.st_mode))
            continue;
        if (!inner || inner->after.mode) return CONFLICT_NOT_EMPTY;
    }
    return CONFLICT_NONE;
}

static enum conflict check_parent(const struct check *check, const struct change *change) {
    if (!change->after.mode) return CONFLICT_NONE;
    const char *path = path_parent(change->path);
    const struct change *outer = applicable(check, path);
    if (outer) return S_ISDIR(outer->after.mode) ? CONFLICT_NONE : CONFLICT_NO_PARENT;
    SCOPED_FD parent = open_parent(AT_FDCWD, change->path);
    return parent >= 0 && !strings_contain(check->absent, path) ? CONFLICT_NONE : CONFLICT_NO_PARENT;
}

void conflicts_check_directories(const change_set *set, const strings *absent, enum conflict *found) {
    const struct check check = {set, absent, found};
    for (size_t i = set->count; i-- > 0;)
        if (!found[i] && !set->items[i].dropped) found[i] = check_emptied(&check, &set->items[i]);
    for (size_t i = 0; i < set->count; i++)
        if (!found[i] && !set->items[i].dropped) found[i] = check_parent(&check, &set->items[i]);
}

enum conflict *conflicts_find(const change_set *set, const strings *absent) {
    enum conflict *found = arena_alloc(set->count, sizeof *found);
    const struct check check = {set, absent, found};
    for (size_t i = 0; i < set->count; i++) found[i] = check_state(&check, &set->items[i]);
    conflicts_check_directories(set, absent, found);
    return found;
}
