/* Held versions: what jobs wrote to protected paths, kept in the state directory until the user applies or
 * discards it. Each project has a store. A run works on views, which are copies that a backend mounts over
 * the host's paths, and which are compared with their first state when the run ends.
 *
 * Paths are the host's real paths. Between held_begin and held_end all state is on disk, so a forked child
 * may call the held_view functions. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "policy/spec.h"

/* The most that one view may start with, or be held with. */
enum { MAX_VIEW_ENTRIES = 2000, MAX_VIEW_BYTES = 64 << 20 };

struct held_run {
    const char *store, *run_id;
    struct account account; /* owns the views */
    int lock;               /* shows that the run is going on; -1 before held_begin */
};

struct held_view {
    /* What to mount over the path. NULL if the path is absent both on the host and in the view: the caller
     * then unmounts it, and calls held_view_drop. */
    const char *source;
    bool removed;     /* the job has removed the path, so `source` is an empty directory or else a socket */
    bool host_has_it; /* otherwise the mount point is a placeholder */
};

/* The paths whose views show every held version that still applies. It first ends the runs that were killed.
 * With no store it makes one system call. */
strings held_view_paths(const char *store);

/* Before the first held_view function. Creates the store. Does nothing the second time. */
MUST_USE bool held_begin(struct held_run *run, struct error *err);

/* Gives the run's view of `path`. The first call copies the host's path, with the held versions at and
 * beneath it that still apply; `err->errnum` is EFBIG if that is past the limits above. If the host has
 * replaced the path since the view was made, the view is ended as by held_end, and made anew. */
MUST_USE bool held_view_open(const struct held_run *run, const char *path, struct held_view *out,
                             struct error *err);
/* After held_view_open: replaces the view with a new, empty one of `mode`, which may be a symlink to `link`.
 * A `mode` of 0 removes the path. A placeholder is made if the host lacks the path. `err->errnum` is EISDIR
 * or ENOTDIR if a mount could not cover what the host has there. */
MUST_USE bool held_view_replace(const struct held_run *run, const char *path, mode_t mode, const char *link,
                                struct held_view *out, struct error *err);
/* After the caller has unmounted it: forgets the view and the held versions with which it started, and
 * removes its placeholder unless another run needs it. */
MUST_USE bool held_view_drop(const struct held_run *run, const char *path, struct error *err);

/* Once nothing of the sandbox runs: holds what the views have changed, and removes them and the placeholders.
 * `changed` gets the paths whose held versions this run made or changed. It may follow no held_begin.
 * A view that has grown past the limits is not held: the error then says where it is kept, and `changed` is
 * still set. Both lists of paths leave out a directory that was only made or removed with its files. */
MUST_USE bool held_end(struct held_run *run, strings *changed, struct error *err);
/* Every path of the project that has a held version. */
strings held_paths(const char *store);
