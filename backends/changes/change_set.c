#include "backends/changes/change_set.h"

#include "backends/changes/stored.h"
#include "base/path.h"

static int compare_changes(const void *first, const void *second) {
    const struct change *a = first, *b = second;
    int by_path = path_compare(a->path, b->path);
    return by_path ? by_path : (a->order > b->order) - (a->order < b->order);
}

void change_set_settle(change_set *set) {
    size_t kept = 0;
    EACH (change, set)
        if (!change->dropped) set->items[kept++] = *change;
    set->count = kept;
    SORT(set, compare_changes);
}

/* The index of the first change whose path comes after `path`. */
static size_t index_after(const change_set *set, const char *path) {
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (path_compare(set->items[middle].path, path) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct change *change_set_find(const change_set *set, const char *path) {
    size_t after = index_after(set, path);
    return after && text_equal(set->items[after - 1].path, path) ? &set->items[after - 1] : NULL;
}

bool change_is_implied(const change_set *set, const struct change *change) {
    if (change->before.mode && change->after.mode) return false;
    if (!S_ISDIR(change->before.mode | change->after.mode)) return false;
    size_t next = index_after(set, change->path);
    return next < set->count && path_within(set->items[next].path, change->path);
}

const char *change_verb(const struct change *change) {
    return !change->before.mode ? "added" : !change->after.mode ? "deleted" : "modified";
}

static bool makes_directory(const struct change *change) {
    return S_ISDIR(change->after.mode) && !S_ISDIR(change->before.mode);
}

void change_set_add_new_directories(const change_set *all, change_set *selected) {
    change_set added = {0};
    strings paths = {0};
    EACH (change, selected)
        for (const char *path = path_parent(change->path); change->after.mode && path[1];
             path = path_parent(path)) {
            const struct change *outer = change_set_find(all, path);
            if (!outer || !makes_directory(outer) || change_set_find(selected, path)) break;
            if (strings_contain(&paths, path)) break;
            PUSH(&paths, path);
            PUSH(&added, *outer);
        }
    EACH (change, &added) PUSH(selected, *change);
    change_set_settle(selected);
}

static void settle_directory(const change_set *all, struct change *directory) {
    if (!(S_ISDIR(directory->before.mode) || S_ISDIR(directory->after.mode))) return;
    bool any_kept = false, any_dropped = false;
    for (const struct change *inner = directory + 1;
         inner < all->items + all->count && path_within(inner->path, directory->path); inner++) {
        if (text_equal(inner->path, directory->path)) continue;
        any_kept |= !inner->dropped;
        any_dropped |= inner->dropped;
    }
    if (makes_directory(directory))
        directory->dropped = !any_kept && (directory->dropped || (any_dropped && !directory->before.mode));
    else if (S_ISDIR(directory->before.mode) && !directory->after.mode)
        directory->dropped |= any_dropped;
}

void change_set_settle_directories(change_set *set) {
    for (size_t i = set->count; i-- > 0;) settle_directory(set, &set->items[i]);
}

bool paths_select(const strings *paths, bool *matched, const char *path) {
    bool within = !paths->count;
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(path, paths->items[i])) within = matched[i] = true;
    return within;
}

void change_set_list_objects(const change_set *set, strings *digests) {
    EACH (change, set) {
        if (S_ISREG(change->before.mode)) PUSH(digests, change->before.content);
        if (S_ISREG(change->after.mode)) PUSH(digests, change->after.content);
    }
}

static void code_change(struct codec *codec, struct change *change) {
    code_path(codec, &change->path);
    code_path(codec, &change->top);
    code_text(codec, &change->run_id);
    code_file_state(codec, &change->before);
    code_file_state(codec, &change->after);
    code_number(codec, &change->uid);
    code_number(codec, &change->gid);
    code_number(codec, &change->order);
    code_flag(codec, &change->superseded);
}

void code_change_set(struct codec *codec, void *value) {
    change_set *set = value;
    uint32_t count = (uint32_t)set->count;
    code_number(codec, &count);
    if (codec->output) {
        EACH (change, set) code_change(codec, change);
        return;
    }
    while (!codec->damaged && set->count < count) {
        struct change change = {0};
        code_change(codec, &change);
        if (codec->damaged) return;
        codec->damaged = !path_within(change.path, change.top) ||
                         (set->count && compare_changes(&set->items[set->count - 1], &change) >= 0);
        PUSH(set, change);
    }
}
