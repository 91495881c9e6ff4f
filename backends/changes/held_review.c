#include "backends/changes/held_review.h"

#include "backends/changes/write.h"
#include "base/fd.h"
#include "base/os/remove.h"
#include "base/path.h"

#include <fcntl.h>

struct filter {
    const char *run_id; /* whole */
    const strings *paths;
    bool *matched; /* for each path */
};

static bool makes_directory(const struct change *change) {
    return S_ISDIR(change->after.mode) && !S_ISDIR(change->before.mode);
}

static bool list_unheld(const struct held_store *store, unheld_views *out, struct error *err) {
    strings directories = {0};
    if (!held_store_list(store, "unheld", &directories, err)) return false;
    EACH (directory, &directories) {
        struct view view;
        struct error damage;
        if (!view_read(store->fd, *directory, &view, &damage)) view.path = NULL;
        PUSH(out, view);
    }
    return true;
}

static bool complete_run_id(const struct held_store *store, const unheld_views *unheld, const char **run_id,
                            struct error *err) {
    strings found = {0};
    EACH (change, &store->changes)
        if (text_after(change->run_id, *run_id)) PUSH(&found, change->run_id);
    EACH (view, unheld)
        if (view->path && text_after(view->run_id, *run_id)) PUSH(&found, view->run_id);
    strings_sort_unique(&found);
    if (strings_contain(&found, *run_id)) return true;
    if (!found.count)
        return error_set(err, 0,
                         "nothing is held here for a run whose id starts with %s; aasm diff --stat lists the "
                         "runs, and a path goes after --",
                         *run_id);
    if (found.count > 1)
        return error_set(err, 0, "more than one run's id starts with %s; give more of it: %s", *run_id,
                         strings_join(&found, ", "));
    *run_id = found.items[0];
    return true;
}

static bool passes(const struct filter *filter, const char *run_id, const char *path) {
    bool within = !filter->paths->count;
    if (!path) return within && !filter->run_id;
    if (filter->run_id && !text_equal(filter->run_id, run_id)) return false;
    for (size_t i = 0; i < filter->paths->count; i++)
        if (path_within(path, filter->paths->items[i])) within = filter->matched[i] = true;
    return within;
}

static void add_new_directories(const change_set *all, change_set *selected) {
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

bool held_select(const struct held_store *store, const char *run_id, const strings *paths,
                 struct held_selection *out, struct error *err) {
    const strings absent = placeholders_paths(&store->placeholders);
    unheld_views unheld = {0};
    *out = (struct held_selection){0};
    if (!list_unheld(store, &unheld, err)) return false;
    if (run_id && !complete_run_id(store, &unheld, &run_id, err)) return false;
    const struct filter filter = {run_id, paths, arena_alloc(paths->count, sizeof(bool))};
    EACH (change, &store->changes)
        if (passes(&filter, change->run_id, change->path)) PUSH(&out->changes, *change);
    EACH (view, &unheld)
        if (passes(&filter, view->run_id, view->path)) PUSH(&out->unheld, *view);
    for (size_t i = 0; i < paths->count; i++)
        if (!filter.matched[i])
            return error_set(err, 0, "nothing is held at %s%s; aasm diff --stat lists what is",
                             paths->items[i], run_id ? " for that run" : "");
    add_new_directories(&store->changes, &out->changes);
    out->conflicts = conflicts_find(&out->changes, &absent);
    return true;
}

/* The store's own entry for a selected change. */
static struct change *original(const struct held_store *store, const struct change *selected) {
    struct change *change = change_set_find(&store->changes, selected->path);
    while (change->order != selected->order) change--;
    return change;
}

bool held_apply(struct held_store *store, const struct held_selection *selection, change_set *applied,
                struct error *err) {
    for (size_t i = 0; i < selection->changes.count; i++)
        if (!selection->conflicts[i]) PUSH(applied, selection->changes.items[i]);
    if (!applied->count) return true;
    if (!changes_write(applied, &(struct write_target){AT_FDCWD, store->objects, .durable = true}, err))
        return false;
    EACH (change, applied) {
        original(store, change)->dropped = true;
        placeholders_forget(&store->placeholders, change->path);
    }
    return held_store_save(store, err) && held_store_tidy(store, err);
}

/* A new directory goes with the last held version in it, and a removed one stays if anything in it does. */
static void settle_directory(const change_set *all, struct change *directory) {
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

bool held_discard(struct held_store *store, const struct held_selection *selection, change_set *discarded,
                  struct error *err) {
    if (store->fd < 0) return true;
    EACH (change, &selection->changes) original(store, change)->dropped = true;
    for (size_t i = store->changes.count; i-- > 0;)
        settle_directory(&store->changes, &store->changes.items[i]);
    EACH (change, &store->changes)
        if (change->dropped) PUSH(discarded, *change);
    if (!held_store_save(store, err)) return false;
    EACH (view, &selection->unheld) {
        remove_tree(store->fd, view->directory);
        if (faccessat(store->fd, view->directory, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return error_set(err, 0, "cannot remove all of %s/%s; remove it yourself", store->path,
                             view->directory);
    }
    return held_store_tidy(store, err);
}
