#include "backends/changes/held_review.h"

#include "backends/changes/write.h"
#include "base/fd.h"
#include "base/os/remove.h"
#include "base/path.h"

#include <fcntl.h>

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

strings held_run_ids(const struct held_store *store) {
    unheld_views unheld = {0};
    strings ids = {0};
    EACH (change, &store->changes) PUSH(&ids, change->run_id);
    if (list_unheld(store, &unheld, &(struct error){0}))
        EACH (view, &unheld)
            if (view->path) PUSH(&ids, view->run_id);
    strings_sort_unique(&ids);
    return ids;
}

bool held_select(const struct held_store *store, const char *run_id, const strings *paths, bool *matched,
                 struct held_selection *out, struct error *err) {
    const strings absent = placeholders_paths(&store->placeholders);
    unheld_views unheld = {0};
    *out = (struct held_selection){0};
    if (!list_unheld(store, &unheld, err)) return false;
    EACH (change, &store->changes)
        if ((!run_id || text_equal(run_id, change->run_id)) && paths_select(paths, matched, change->path))
            PUSH(&out->changes, *change);
    EACH (view, &unheld)
        if (view->path
                ? (!run_id || text_equal(run_id, view->run_id)) && paths_select(paths, matched, view->path)
                : !run_id && !paths->count)
            PUSH(&out->unheld, *view);
    change_set_add_new_directories(&store->changes, &out->changes);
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

bool held_discard(struct held_store *store, const struct held_selection *selection, change_set *discarded,
                  struct error *err) {
    if (store->fd < 0) return true;
    EACH (change, &selection->changes) original(store, change)->dropped = true;
    change_set_settle_directories(&store->changes);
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
