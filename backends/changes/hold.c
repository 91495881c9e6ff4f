#include "backends/changes/hold.h"

#include "backends/changes/conflicts.h"
#include "backends/changes/held.h"
#include "backends/changes/tree.h"
#include "base/fd.h"
#include "base/os/random.h"
#include "base/os/remove.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

/* The view's latest copy, as the changes that would create it. */
static bool read_copy(const struct held_store *store, const struct view *view, change_set *out,
                      struct error *err) {
    const struct tree_request request = {store->fd,        view_copy(view), view->path,     store->objects,
                                         MAX_VIEW_ENTRIES, MAX_VIEW_BYTES,  .is_ours = true};
    if (!tree_read(&request, out, err)) return false;
    /* The directory that stands in for a removed one counts only if the job has put something in it. */
    if (view->absent && out->count == 1) out->count = 0;
    return true;
}

/* The version of the same path before `version`, or NULL. */
static struct change *earlier(const change_set *set, struct change *version) {
    return version > set->items && text_equal(version[-1].path, version->path) ? version - 1 : NULL;
}

static bool was_seen(const struct change *version, const struct change *first) {
    return file_state_equal(&version->before, &first->before) &&
           file_state_equal(&version->after, &first->after);
}

void hold_drop_seen(struct held_store *store, const struct view *view) {
    EACH (version, &store->changes) {
        const struct change *first = change_set_find(&view->first, version->path);
        version->dropped |= first && was_seen(version, first);
    }
}

struct merging {
    const struct view *view;
    strings absent;
    change_set held, added;
};

/* The new version replaces the one that the job started from. One that the job never saw is kept. */
static void merge_path(struct merging *merge, const struct change *first, const struct file_state *now) {
    if (file_state_equal(&first->after, now)) return;
    const struct view *view = merge->view;
    const struct file_state host = host_state(first->path, &merge->absent);
    struct change *latest = change_set_find(&merge->held, first->path);
    struct change change = {first->path, view->path, view->run_id, first->before,
                            *now,        view->uid,  view->gid,    .order = latest ? latest->order + 1 : 0};
    /* The version that the job started from may have been applied meanwhile. */
    if (file_state_equal(&host, &first->after)) change.before = first->after;
    bool is_held = !change_is_done(&change, &host) && !file_state_equal(&change.before, now);
    for (struct change *version = latest; version; version = earlier(&merge->held, version)) {
        version->dropped = was_seen(version, first) || file_state_equal(&version->after, now);
        version->superseded |= is_held;
    }
    if (is_held) PUSH(&merge->added, change);
}

static bool merge_view(struct held_store *store, const struct view *view, struct error *err) {
    static const struct file_state absent = {0};
    struct merging merge = {view, .absent = placeholders_paths(&store->placeholders)};
    change_set now, saved = store->changes;
    if (!read_copy(store, view, &now, err)) return false;
    EACH (version, &saved) PUSH(&merge.held, *version);
    EACH (first, &view->first) {
        const struct change *entry = change_set_find(&now, first->path);
        merge_path(&merge, first, entry ? &entry->after : &absent);
    }
    EACH (entry, &now)
        if (!change_set_find(&view->first, entry->path))
            merge_path(&merge, &(struct change){.path = entry->path}, &entry->after);
    EACH (change, &merge.added) PUSH(&merge.held, *change);
    store->changes = merge.held;
    if (held_store_save(store, err)) return true;
    store->changes = saved;
    return false;
}

/* `err` comes with the reason. */
static bool set_aside(const struct held_store *store, const struct view *view, struct error *err) {
    const struct error cause = *err;
    const char *random = random_hex(8), *name = text_format("unheld/%s", random ? random : "view");
    mkdirat(store->fd, "unheld", 0700);
    if (renameat(store->fd, view->directory, store->fd, name) < 0) name = view->directory;
    error_set(err, 0, "what the job wrote is not held, and stays in %s/%s until aasm discard: %s",
              store->path, name, cause.text);
    err->errnum = cause.errnum;
    return false;
}

bool hold_view(struct held_store *store, const struct view *view, struct error *err) {
    if (view->path && !merge_view(store, view, err)) return set_aside(store, view, err);
    /* The record goes first: with it, a copy that is partly removed would read as the job's deletions. */
    if (unlinkat(store->fd, text_format("%s/record", view->directory), 0) < 0 && errno != ENOENT)
        return error_set(err, errno, "remove %s/%s", store->path, view->directory);
    remove_tree(store->fd, view->directory);
    return true;
}

bool hold_run(struct held_store *store, const char *directory, struct error *err) {
    strings views = {0};
    struct error later;
    bool held = true;
    if (!held_store_list(store, directory, &views, err)) return false;
    EACH (name, &views) {
        struct error *problem = held ? err : &later;
        struct view view;
        held &= view_read(store->fd, *name, &view, problem) ? hold_view(store, &view, problem)
                                                            : set_aside(store, &view, problem);
    }
    unlinkat(store->fd, directory, AT_REMOVEDIR);
    return held;
}

static bool was_killed(const struct held_store *store, const char *directory) {
    SCOPED_FD fd = openat(store->fd, directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;
}

static bool drop_done(struct held_store *store, struct error *err) {
    const strings absent = placeholders_paths(&store->placeholders);
    bool any = false;
    EACH (change, &store->changes) {
        const struct file_state host = host_state(change->path, &absent);
        change->dropped = change_is_done(change, &host);
        any |= change->dropped;
    }
    return !any || held_store_save(store, err);
}

bool hold_catch_up(struct held_store *store, struct error *err) {
    strings runs = {0};
    if (!held_store_list(store, "runs", &runs, err)) return false;
    EACH (run, &runs) {
        if (!was_killed(store, *run) || hold_run(store, *run, err)) continue;
        /* A view that was set aside is no failure here: the commands list those. */
        if (faccessat(store->fd, *run, F_OK, 0) == 0) return false;
    }
    return drop_done(store, err) && held_store_tidy(store, err);
}
