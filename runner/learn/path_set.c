#include "runner/learn/path_set.h"

#include "base/path.h"

enum { BROAD_FACTOR = 16 };

/* The index of the first member that comes after `path`. */
static size_t index_after(const struct path_set *set, const char *path) {
    size_t low = 0, high = set->paths.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (path_compare(set->paths.items[middle], path) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const char *path_set_find(const struct path_set *set, const char *path) {
    if (!set->paths.count) return NULL;
    size_t index = index_after(set, path);
    const char *before = index ? set->paths.items[index - 1] : NULL;
    return before && (set->is_exact ? text_equal(path, before) : path_within(path, before)) ? before : NULL;
}

size_t path_set_count_within(const struct path_set *set, const char *directory) {
    size_t first = index_after(set, directory), end = first;
    while (end < set->paths.count && path_within(set->paths.items[end], directory)) end++;
    return end - first + (first && text_equal(set->paths.items[first - 1], directory));
}

static void erase(strings *paths, size_t first, size_t count) {
    if (!count) return;
    paths->count -= count;
    memmove((void *)&paths->items[first], (const void *)&paths->items[first + count],
            (paths->count - first) * sizeof *paths->items);
}

bool path_set_remove(struct path_set *set, const char *path) {
    size_t index = index_after(set, path);
    bool is_member = index && text_equal(set->paths.items[index - 1], path);
    if (is_member) erase(&set->paths, index - 1, 1);
    return is_member;
}

static void replace_members(struct path_set *set, const strings *members) {
    struct arena old = set->arena;
    strings copies = {0};
    set->arena = (struct arena){0};
    set->bytes = 0;
    ARENA_USE(&set->arena);
    EACH (path, members) {
        PUSH(&copies, text_slice(*path, strlen(*path)));
        set->bytes += strlen(*path) + 1;
    }
    set->paths = copies;
    arena_free(&old);
}

static bool is_crowded(const struct grantable *grantable, const char *directory, size_t count, size_t crowd) {
    if (count < crowd) return false;
    ARENA_SCOPE;
    enum breadth breadth = *directory == '/' ? grantable_breadth(grantable, directory) : BREADTH_NARROW;
    return breadth == BREADTH_NARROW || (breadth == BREADTH_BROAD && count >= crowd * BROAD_FACTOR);
}

/* Members of one directory follow each other, so it is complete when the next one lies outside. */
void path_set_fold(struct path_set *set, size_t crowd) {
    ARENA_SCOPE;
    strings kept = {0};
    EACH (path, &set->paths) {
        const char *next = path + 1 < set->paths.items + set->paths.count ? path[1] : "";
        char *directory = text_slice(*path, strlen(*path));
        size_t first = kept.count;
        PUSH(&kept, *path);
        for (char *slash; (slash = strrchr(directory, '/')) && slash > directory;) {
            *slash = '\0';
            if (path_within(next, directory)) break;
            while (first && path_within(kept.items[first - 1], directory)) first--;
            if (!is_crowded(set->folding, directory, kept.count - first, crowd)) continue;
            kept.count = first;
            PUSH(&kept, text_slice(directory, strlen(directory)));
        }
    }
    replace_members(set, &kept);
}

static bool is_over(const struct path_set *set, size_t quarters) {
    return set->paths.count >= MAX_SET_PATHS / 4 * quarters || set->bytes >= MAX_SET_BYTES / 4 * quarters;
}

/* It is tried again only if it has freed a good part, so that a full set costs no more than an empty one. */
static void make_room(struct path_set *set) {
    if (set->cannot_fold) return;
    replace_members(set, &(strings){set->paths.items, set->paths.count, 0});
    for (size_t crowd = MAX_SET_PATHS / 4; set->folding && crowd > 1 && is_over(set, 3); crowd /= 2)
        path_set_fold(set, crowd);
    set->cannot_fold = is_over(set, 3);
}

void path_set_add(struct path_set *set, const char *path) {
    if (path_set_find(set, path)) return;
    if (!set->is_exact) erase(&set->paths, index_after(set, path), path_set_count_within(set, path));
    if (is_over(set, 4)) make_room(set);
    if (path_set_find(set, path)) return;
    if (is_over(set, 4)) {
        set->lost++;
        return;
    }
    ARENA_USE(&set->arena);
    size_t index = index_after(set, path);
    PUSH(&set->paths, NULL);
    memmove((void *)&set->paths.items[index + 1], (const void *)&set->paths.items[index],
            (set->paths.count - 1 - index) * sizeof *set->paths.items);
    set->paths.items[index] = text_slice(path, strlen(path));
    set->bytes += strlen(path) + 1;
}
