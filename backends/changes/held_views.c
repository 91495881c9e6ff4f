/* The part of held.h that makes views. */
#include "backends/changes/held.h"

#include "backends/changes/hold.h"
#include "backends/changes/tree.h"
#include "backends/changes/write.h"
#include "base/fd.h"
#include "base/os/remove.h"
#include "base/path.h"

#include <fcntl.h>

/* One call's state. */
struct context {
    const struct held_run *run;
    const char *path;
    struct held_store *store;
    struct view view;
    struct inode host; /* what is at the path now, which may be a placeholder */
};

static bool look_at_host(struct context *context, struct error *err) {
    return inode_at(context->path, &context->host) || error_set(err, errno, "read %s", context->path);
}

static bool start(struct context *context, struct error *err) {
    const struct held_run *run = context->run;
    const char *path = context->path;
    if (!text_equal(path, path_clean(path)) || !path[1] || path_has_dotdot(path))
        return error_set(err, EINVAL, "%s is not a real path", path);
    if (!held_store_open(run->store, false, context->store, err)) return false;
    if (context->store->fd < 0) return error_set(err, ENOENT, "open %s", run->store);
    if (!view_read(context->store->fd, view_directory(run->run_id, path), &context->view, err))
        return error_wrap(err, run->store);
    return look_at_host(context, err);
}

static bool host_has_it(const struct context *context) {
    const strings placeholders = placeholders_paths(&context->store->placeholders);
    return context->host.mode && !strings_contain(&placeholders, context->path);
}

static struct held_view describe(const struct context *context) {
    const struct view *view = &context->view;
    bool on_host = host_has_it(context), exists = on_host || !view->absent;
    return (struct held_view){exists ? path_join(context->run->store, view_copy(view)) : NULL,
                              on_host && view->absent, on_host};
}

/* Every path of the host's tree, as a change that changes nothing. */
static bool read_host(const struct context *context, change_set *out, struct error *err) {
    const struct account *account = &context->run->account;
    const strings placeholders = placeholders_paths(&context->store->placeholders);
    *out = (change_set){0};
    if (!host_has_it(context)) return true;
    if (!mode_is_storable((mode_t)context->host.mode))
        return error_set(err, EINVAL, "%s is not a file, a symlink or a directory", context->path);
    SCOPED_FD parent = open_parent(AT_FDCWD, context->path);
    if (parent < 0) return error_set(err, errno, "read %s", context->path);
    const struct tree_request request = {parent,
                                         path_name(context->path),
                                         context->path,
                                         context->store->objects,
                                         MAX_VIEW_ENTRIES,
                                         MAX_VIEW_BYTES,
                                         .reader = account->switched ? account : NULL};
    if (!tree_read(&request, out, err)) return false;
    EACH (entry, out) {
        entry->before = entry->after;
        entry->dropped = strings_contain(&placeholders, entry->path);
    }
    change_set_settle(out);
    return true;
}

static void add_held_versions(const struct context *context, change_set *first) {
    const change_set applicable = held_store_applicable(context->store);
    change_set added = {0};
    EACH (version, &applicable) {
        if (!path_within(version->path, context->path)) continue;
        struct change *entry = change_set_find(first, version->path);
        if (entry)
            entry->after = version->after;
        else
            PUSH(&added, (struct change){version->path, context->path, .after = version->after});
    }
    EACH (entry, &added) PUSH(first, *entry);
    change_set_settle(first);
}

/* A mount covers a directory only with a directory, and anything else only with something else. */
static bool prepare_mount_point(struct context *context, mode_t mode, struct error *err) {
    struct held_store *store = context->store;
    if (context->host.mode) {
        if (S_ISDIR(mode) == S_ISDIR(context->host.mode)) return true;
        return error_set(err, S_ISDIR(mode) ? ENOTDIR : EISDIR, "replace %s", context->path);
    }
    if (!placeholders_add(store->fd, &store->placeholders, context->path, S_ISDIR(mode),
                          &context->run->account, err))
        return false;
    if (!look_at_host(context, err)) return false;
    context->view.mount_point = context->host;
    return true;
}

static bool make_empty_copy(const struct context *context, mode_t mode, const char *link, struct error *err) {
    const int store = context->store->fd;
    const char *copy = view_copy(&context->view);
    int made = S_ISLNK(mode)   ? symlinkat(link, store, copy)
               : S_ISDIR(mode) ? mkdirat(store, copy, S_IRWXU)
                               : mknodat(store, copy, (mode & S_IFMT) | S_IRUSR | S_IWUSR, 0);
    if (made == 0) made = fchownat(store, copy, context->view.uid, context->view.gid, AT_SYMLINK_NOFOLLOW);
    if (made == 0 && !S_ISLNK(mode)) made = fchmodat(store, copy, mode & STATE_PERMISSIONS, 0);
    return made == 0 || error_set(err, errno, "create %s/%s", context->run->store, copy);
}

/* What is mounted over a path that the job has removed. */
static bool make_stand_in(const struct context *context, struct error *err) {
    if (!context->host.mode) return true;
    return make_empty_copy(context, S_ISDIR(context->host.mode) ? S_IFDIR | 0755 : S_IFSOCK, NULL, err);
}

static bool make_first_copy(const struct context *context, struct error *err) {
    const struct view *view = &context->view;
    change_set files = {0};
    uint64_t bytes = 0;
    EACH (entry, &view->first) {
        if (!entry->after.mode) continue;
        bytes += entry->after.size;
        PUSH(&files, (struct change){text_format("/%u%s", view->copy, entry->path + strlen(view->path)),
                                     .after = entry->after, .uid = view->uid, .gid = view->gid});
    }
    if (files.count > MAX_VIEW_ENTRIES || bytes > MAX_VIEW_BYTES)
        return error_set(err, EFBIG, "%s has more than %d entries or %d MiB with its held versions",
                         view->path, MAX_VIEW_ENTRIES, MAX_VIEW_BYTES >> 20);
    SCOPED_FD root = openat(context->store->fd, view->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0) return error_set(err, errno, "open %s/%s", context->run->store, view->directory);
    return changes_write(&files, &(struct write_target){root, .objects = context->store->objects}, err) ||
           error_wrap(err, text_format("copy %s", view->path));
}

/* The record is written last. Without one, a view's directory is only removed. */
static bool make_view(struct context *context, struct error *err) {
    const struct held_run *run = context->run;
    struct view *view = &context->view;
    *view = (struct view){view_directory(run->run_id, context->path),
                          context->path,
                          run->run_id,
                          run->account.switched ? run->account.uid : ANY_OWNER,
                          run->account.switched ? run->account.gid : ANY_OWNER,
                          .mount_point = context->host};
    if (!read_host(context, &view->first, err)) return false;
    add_held_versions(context, &view->first);
    const struct change *top = change_set_find(&view->first, view->path);
    mode_t mode = top ? top->after.mode : 0;
    view->absent = !mode;

    remove_tree(context->store->fd, view->directory);
    if (mkdirat(context->store->fd, view->directory, 0700) < 0)
        return error_set(err, errno, "create %s/%s", run->store, view->directory);
    if (!(mode ? make_first_copy(context, err) : make_stand_in(context, err))) return false;
    if (mode && !prepare_mount_point(context, mode, err)) return false;
    return view_write(context->store->fd, view, err) || error_wrap(err, run->store);
}

bool held_view_open(const struct held_run *run, const char *path, struct held_view *out, struct error *err) {
    SCOPED_STORE(store);
    struct context context = {run, path, .store = &store};
    if (!start(&context, err)) return false;
    bool is_current = context.view.path && inode_same(&context.view.mount_point, &context.host);
    if (context.view.path && !is_current && !hold_view(&store, &context.view, err)) return false;
    if (!is_current && !make_view(&context, err)) return false;
    *out = describe(&context);
    return true;
}

/* Earlier copies stay until the view ends, because they may still be mounted. */
bool held_view_replace(const struct held_run *run, const char *path, mode_t mode, const char *link,
                       struct held_view *out, struct error *err) {
    SCOPED_STORE(store);
    struct context context = {run, path, .store = &store};
    if (mode && (!mode_is_storable(mode) || (S_ISLNK(mode) && !link)))
        return error_set(err, EINVAL, "%s can only become a file, a symlink or a directory", path);
    if (!start(&context, err)) return false;
    if (!context.view.path) return error_set(err, EINVAL, "%s has no view", path);
    if (mode && !prepare_mount_point(&context, mode, err)) return false;
    context.view.absent = !mode;
    /* A call that failed may have left a copy that was never recorded. */
    do context.view.copy++;
    while (faccessat(store.fd, view_copy(&context.view), F_OK, AT_SYMLINK_NOFOLLOW) == 0);
    if (!(mode ? make_empty_copy(&context, mode, link, err) : make_stand_in(&context, err))) return false;
    if (!view_write(store.fd, &context.view, err)) return error_wrap(err, run->store);
    *out = describe(&context);
    return true;
}

bool held_view_drop(const struct held_run *run, const char *path, struct error *err) {
    SCOPED_STORE(store);
    struct context context = {run, path, .store = &store};
    if (!start(&context, err)) return false;
    hold_drop_seen(&store, &context.view);
    if (!held_store_save(&store, err)) return false;
    /* A view with no path is removed, and nothing of it is held. */
    context.view.path = NULL;
    return hold_view(&store, &context.view, err) && held_store_tidy(&store, err);
}
