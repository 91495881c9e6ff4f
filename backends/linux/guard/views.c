#include "backends/linux/guard/views.h"

#include "backends/linux/guard/repositories.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>

struct remount {
    const char *path;
    const char *source; /* NULL only unmounts */
    int mount;
};
typedef VEC(struct remount) remounts;

/* A part of a mount can be copied only in a namespace that we own, so the host's is copied first. */
static bool enter_with_copies(int mounts, remounts *all, struct error *err) {
    SCOPED_FD users = ioctl(mounts, NS_GET_USERNS);
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                                    .propagation = MS_PRIVATE};
    if (users < 0 || setns(users, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS) < 0)
        return error_set(err, errno, "enter the sandbox's user namespace");
    EACH (remount, all) {
        if (!remount->source) continue;
        remount->mount =
            open_tree(AT_FDCWD, remount->source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
        if (remount->mount < 0 ||
            mount_setattr(remount->mount, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
            return error_set(err, errno, "make a mount for %s", remount->path);
    }
    return setns(mounts, CLONE_NEWNS) == 0 || error_set(err, errno, "enter the sandbox's mount namespace");
}

/* The file mediator waits meanwhile, so the program can change no name. */
static bool apply(const struct remount *remount, bool replaces_view, struct error *err) {
    SCOPED_FD parent = fd_open_exact(AT_FDCWD, path_parent(remount->path));
    const char *name = path_name(remount->path);
    if (parent < 0 || fchdir(parent) < 0) return error_set(err, errno, "%s", path_parent(remount->path));
    /* The kernel has unmounted it already if the host's entry is gone. */
    if (replaces_view && umount2(name, MNT_DETACH | UMOUNT_NOFOLLOW) < 0 && errno != EINVAL &&
        errno != ENOENT)
        return error_set(err, errno, "unmount %s", remount->path);
    return !remount->source || move_mount(remount->mount, "", parent, name, MOVE_MOUNT_F_EMPTY_PATH) == 0 ||
           error_set(err, errno, "mount over %s", remount->path);
}

static bool is_mounted_at(const char *path, const struct stat *source) {
    struct stat status;
    return lstat(path, &status) == 0 && status.st_dev == source->st_dev && status.st_ino == source->st_ino;
}

static bool change_store(const struct guard *guard, const struct guard_request *request,
                         struct held_view *view, struct error *err) {
    const struct held_run *held = &guard->held;
    if (request->kind == REQUEST_VIEW_OPEN) return held_view_open(held, request->path, view, err);
    if (request->kind == REQUEST_VIEW_REPLACE &&
        !held_view_replace(held, request->path, request->mode, request->text, view, err))
        return false;
    return view->source || held_view_drop(held, request->path, err);
}

static bool answer(const struct guard *guard, const struct guard_request *request, int mounts,
                   struct guard_reply *reply, struct error *err) {
    struct held_view view = {0};
    struct stat status = {0};
    remounts one = {0};
    if (!change_store(guard, request, &view, err)) return false;
    if (view.source && lstat(view.source, &status) < 0) return error_set(err, errno, "%s", view.source);
    *reply = (struct guard_reply){.mounted = view.source,
                                  .removed = view.removed,
                                  .host_has_it = view.host_has_it,
                                  .device = status.st_dev,
                                  .inode = status.st_ino};
    if (!view.source && !request->is_mounted) return true;
    PUSH(&one, (struct remount){request->path, view.source, -1});
    if (!enter_with_copies(mounts, &one, err)) return false;
    return (view.source && is_mounted_at(request->path, &status)) ||
           apply(one.items, request->is_mounted, err);
}

void guard_views_answer(const struct guard *guard, const struct guard_request *request, int mounts,
                        struct guard_reply *reply) {
    struct error err = {0};
    if (answer(guard, request, mounts, reply, &err)) return;
    reply->errnum = err.errnum ? err.errnum : EIO;
    snprintf(reply->text, sizeof reply->text, "%s", err.text);
}

struct restoration {
    const struct guard *guard;
    struct error *err; /* in memory that the parent shares */
};

static bool restore(const struct guard *guard, int mounts, struct error *err) {
    remounts all = {0};
    EACH (path, &guard->plan.views) {
        struct held_view view;
        if (!held_view_open(&guard->held, *path, &view, err)) return false;
        PUSH(&all, (struct remount){*path, view.source, -1});
    }
    if (!enter_with_copies(mounts, &all, err)) return false;
    EACH (remount, &all)
        if (!apply(remount, false, err)) return false;
    return true;
}

static int restore_in_child(void *argument) {
    const struct restoration *restoration = argument;
    return !restore(restoration->guard, STDIN_FILENO, restoration->err);
}

bool guard_views_restore(struct guard *guard, int mounts, struct error *err) {
    struct restoration restoration = {
        guard, mmap(NULL, sizeof *err, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    const struct spawn_fd fds[] = {{mounts, STDIN_FILENO}, {STDERR_FILENO, STDERR_FILENO}};
    const struct spawn request = {.function = restore_in_child,
                                  &restoration,
                                  "aasm-hold",
                                  fds,
                                  COUNT(fds),
                                  SPAWN_PDEATHSIG | SPAWN_BLOCK_SIGNALS};
    struct process child;
    if (restoration.err == MAP_FAILED) return error_set(err, errno, "map shared memory");
    error_set(restoration.err, 0, "it was killed");
    bool started = held_begin(&guard->held, err) && spawn(&request, &child, err),
         restored = started && process_wait(&child, NULL) == 0;
    if (started && !restored) *err = *restoration.err;
    munmap(restoration.err, sizeof *err);
    return restored || error_wrap(err, "show the held versions, which aasm discard would drop");
}

void guard_views_end(struct guard *guard, const struct event_sink *sink) {
    struct held_summary summary = {0};
    struct error err;
    bool used_store = guard->held.lock >= 0;
    if (!guard->plan.holds || (!used_store && !guard->index_noted)) return;
    if (!held_end(&guard->held, &summary.changed, &err)) summary.problem = text_format("%s", err.text);
    if (used_store) summary.paths = held_paths(guard->held.store);
    if (!repositories_differing(guard, &summary.paths, &summary.differing, &err))
        summary.unknown = text_format("%s", err.text);
    fd_drop(&guard->old_index);
    guard->index_noted = false;
    event_emit(sink, (struct run_event){EVENT_HELD, .held = &summary});
}
