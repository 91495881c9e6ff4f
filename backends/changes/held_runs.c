/* The part of held.h that starts and ends runs. */
#include "backends/changes/held.h"

#include "backends/changes/hold.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/file.h>

static int compare_paths(const void *a, const void *b) {
    return path_compare(*(const char *const *)a, *(const char *const *)b);
}

strings held_view_paths(const char *store_path) {
    SCOPED_STORE(store);
    strings tops = {0}, outermost = {0};
    struct error err;
    if (!store_path || !held_store_open(store_path, false, &store, &err)) return tops;
    /* After a failure, what was held before still applies. held_begin reports the cause. */
    if (!hold_catch_up(&store, &err)) change_set_settle(&store.changes);
    const change_set applicable = held_store_applicable(&store);
    EACH (change, &applicable) PUSH(&tops, change->top);
    SORT(&tops, compare_paths);
    EACH (top, &tops) {
        if (outermost.count && path_within(*top, outermost.items[outermost.count - 1])) continue;
        SCOPED_FD parent = open_parent(AT_FDCWD, *top);
        if (parent >= 0) PUSH(&outermost, *top);
    }
    return outermost;
}

static const char *run_directory(const struct held_run *run) { return text_format("runs/%s", run->run_id); }

bool held_begin(struct held_run *run, struct error *err) {
    SCOPED_STORE(store);
    if (run->lock >= 0) return true;
    if (!run->store) return error_set(err, 0, "held versions need a state directory; set AASM_STATE_DIR");
    if (!held_store_open(run->store, true, &store, err)) return false;
    const char *directory = run_directory(run);
    if (mkdirat(store.fd, "runs", 0700) < 0 && errno != EEXIST)
        return error_set(err, errno, "create %s/runs", run->store);
    if (mkdirat(store.fd, directory, 0700) < 0)
        return error_set(err, errno, "create %s/%s", run->store, directory);
    SCOPED_FD lock = openat(store.fd, directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return error_set(err, errno, "lock %s/%s", run->store, directory);
    if (!hold_catch_up(&store, err)) return false;
    run->lock = fd_take(&lock);
    return true;
}

/* Of one run, or of all if `run_id` is NULL. */
static strings paths_of(const change_set *changes, const char *run_id) {
    strings paths = {0};
    EACH (change, changes)
        if ((!run_id || text_equal(change->run_id, run_id)) && !change_is_implied(changes, change))
            PUSH(&paths, change->path);
    strings_sort_unique(&paths);
    return paths;
}

bool held_end(struct held_run *run, strings *changed, struct error *err) {
    SCOPED_FD lock = fd_take(&run->lock);
    SCOPED_STORE(store);
    struct error later;
    *changed = (strings){0};
    if (lock < 0) return true;
    if (!held_store_open(run->store, false, &store, err)) return false;
    if (store.fd < 0) return error_set(err, 0, "%s was removed during the run, with its views", run->store);
    bool held = hold_run(&store, run_directory(run), err);
    held &= hold_catch_up(&store, held ? err : &later);
    *changed = paths_of(&store.changes, run->run_id);
    return held;
}

strings held_paths(const char *store_path) {
    SCOPED_STORE(store);
    struct error err;
    if (!store_path || !held_store_open(store_path, false, &store, &err)) return (strings){0};
    return paths_of(&store.changes, NULL);
}
