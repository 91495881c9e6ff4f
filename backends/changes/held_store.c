#include "backends/changes/held_store.h"

#include "backends/changes/conflicts.h"
#include "backends/changes/objects.h"
#include "backends/changes/stored.h"
#include "base/fd.h"

#include <fcntl.h>
#include <sys/file.h>

enum { MAX_ATTEMPTS = 100 };

static const char changes_name[] = "changes";

void held_store_close(struct held_store *store) {
    fd_drop(&store->objects);
    fd_drop(&store->fd);
}

/* Another process may remove the store at any time before the lock is ours, so this tries again. */
static bool lock(struct held_store *store, bool create, struct error *err) {
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct stat status;
        if (create && !directories_make(store->path, 0700) && errno != ENOENT)
            return error_set(err, errno, "create %s", store->path);
        SCOPED_FD fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 && errno != ENOENT) return error_set(err, errno, "open %s", store->path);
        if (fd < 0 && !create) return true;
        if (fd < 0) continue;
        if (fstat(fd, &status) == 0 && status.st_uid != geteuid())
            return error_set(err, 0, "%s belongs to another user; set AASM_STATE_DIR to a directory of yours",
                             store->path);
        if (TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 || fstat(fd, &status) < 0)
            return error_set(err, errno, "lock %s", store->path);
        if (!status.st_nlink) continue;
        store->fd = fd_take(&fd);
        return true;
    }
    return error_set(err, ENOENT, "open %s", store->path);
}

static bool cannot_read(const struct held_store *store, struct error *err) {
    struct error cause = *err;
    return error_set(err, 0,
                     "%s/%s; use the aasm that wrote it, or remove that file to give up what it lists",
                     store->path, cause.text);
}

bool held_store_open(const char *path, bool create, struct held_store *store, struct error *err) {
    store->path = path;
    if (!lock(store, create, err)) return false;
    if (store->fd < 0) return true;
    if (mkdirat(store->fd, "objects", 0700) < 0 && errno != EEXIST)
        return error_set(err, errno, "create %s/objects", path);
    store->objects = openat(store->fd, "objects", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (store->objects < 0) return error_set(err, errno, "open %s/objects", path);
    if (!stored_read(store->fd, changes_name, code_change_set, &store->changes, err))
        return cannot_read(store, err);
    return placeholders_read(store->fd, &store->placeholders, err) || cannot_read(store, err);
}

bool held_store_save(struct held_store *store, struct error *err) {
    change_set_settle(&store->changes);
    if (store->changes.count)
        return stored_write(store->fd, changes_name, code_change_set, &store->changes, err) ||
               error_wrap(err, store->path);
    return unlinkat(store->fd, changes_name, 0) == 0 || errno == ENOENT ||
           error_set(err, errno, "remove %s/%s", store->path, changes_name);
}

bool held_store_list(const struct held_store *store, const char *directory, strings *out, struct error *err) {
    strings names = {0};
    if (store->fd >= 0 && !directory_names_at(store->fd, directory, SIZE_MAX, &names) && errno != ENOENT)
        return error_set(err, errno, "read %s/%s", store->path, directory);
    EACH (name, &names) PUSH(out, text_format("%s/%s", directory, *name));
    return true;
}

static bool list_what_views_need(const struct held_store *store, strings *paths, strings *digests,
                                 struct error *err) {
    strings runs = {0}, directories = {0};
    if (!held_store_list(store, "runs", &runs, err)) return false;
    EACH (run, &runs)
        if (!held_store_list(store, *run, &directories, err)) return false;
    EACH (directory, &directories) {
        struct view view;
        if (!view_read(store->fd, *directory, &view, err)) return error_wrap(err, store->path);
        if (view.path) PUSH(paths, view.path);
        change_set_list_objects(&view.first, digests);
    }
    return true;
}

bool held_store_tidy(struct held_store *store, struct error *err) {
    static const char *const directories[] = {"runs", "unheld"};
    strings paths = {0}, digests = {0};
    if (store->fd < 0) return true;
    if (!list_what_views_need(store, &paths, &digests, err)) return false;
    placeholders_remove_others(&store->placeholders, &paths);
    if (!placeholders_write(store->fd, &store->placeholders, err)) return error_wrap(err, store->path);
    change_set_list_objects(&store->changes, &digests);
    objects_keep_only(store->objects, &digests);

    bool in_use = store->changes.count || store->placeholders.count;
    for (size_t i = 0; i < COUNT(directories); i++)
        in_use |= unlinkat(store->fd, directories[i], AT_REMOVEDIR) < 0 && errno != ENOENT;
    if (!in_use && unlinkat(store->fd, "objects", AT_REMOVEDIR) == 0 && rmdir(store->path) == 0)
        held_store_close(store);
    return true;
}

change_set held_store_applicable(const struct held_store *store) {
    const strings absent = placeholders_paths(&store->placeholders);
    change_set current = {0}, applicable = {0};
    EACH (change, &store->changes)
        if (!change->superseded) PUSH(&current, *change);
    const enum conflict *conflicts = conflicts_find(&current, &absent);
    for (size_t i = 0; i < current.count; i++)
        if (!conflicts[i]) PUSH(&applicable, current.items[i]);
    return applicable;
}
