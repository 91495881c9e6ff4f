#include "backends/ns/layout.h"

#include "backends/linux/rights.h"
#include "base/format/git_index.h"
#include "base/path.h"
#include "policy/lower/environment.h"
#include "policy/rules.h"

enum backing {
    BACKING_OURS,  /* a private directory, in which anything may be created */
    BACKING_CACHE, /* ours too, but it outlives the run, so only mount points are created */
    BACKING_GRANT,
    BACKING_SYSTEM,
    BACKING_KERNEL,
    BACKING_MASK,
    BACKING_LEAF, /* a link or a generated file, with nothing beneath it */
};

struct layer {
    struct mount_op op;
    enum backing backing;
    bool writable;
    strings pins;
    struct layer *below;
};

struct layout {
    const struct spec *spec;
    struct launch_plan *plan;
    bool mediated;
    uint32_t write_rights;
    VEC(struct layer *) layers;
    struct layer *top; /* the layer that is visible at the current request's path */
};

static bool shows_host(const struct layer *layer) {
    return layer->backing == BACKING_GRANT || layer->backing == BACKING_SYSTEM;
}

static bool is_at(const struct layer *layer, const struct mount_request *request) {
    return text_equal(layer->op.path, request->path);
}

static void lay(struct layout *layout, struct mount_op op, enum backing backing, bool writable) {
    struct layer *below = layout->top, *layer = NEW(struct layer);
    /* A part of a credential store was named, so its mask has to become a directory that holds only that. */
    if (below->backing == BACKING_MASK && !text_equal(below->op.path, op.path)) {
        below->op =
            (struct mount_op){MOUNT_PRIVATE, MOUNT_READ_ONLY, S_IFDIR | 0555, below->op.path, NULL, NULL};
        below->backing = BACKING_OURS;
    }
    if (below->backing == BACKING_OURS || below->backing == BACKING_CACHE) op.flags |= MOUNT_CREATE;
    if (!writable) op.flags |= MOUNT_READ_ONLY;
    *layer = (struct layer){.op = op, .backing = backing, .writable = writable, .below = below};
    PUSH(&layout->layers, layer);
    layout->top = layer;
}

static struct mount_op op_for(enum mount_kind kind, const struct mount_request *request, uint32_t flags) {
    return (struct mount_op){
        kind, flags, request->mode, request->path, kind == MOUNT_HOST ? request->path : request->source,
        NULL};
}

static void allow(const struct layout *layout, const struct mount_request *request, uint32_t rights) {
    PUSH(&layout->plan->rules,
         (struct access_rule){request->path,
                              S_ISDIR(request->mode) ? rights : rights & (RIGHTS_OF_FILES | RULE_PRIVATE)});
}

/* Keeps `path` and the directories above it, up to the writable grant, from being renamed or removed. */
static void pin(const struct layout *layout, const char *path) {
    struct layer *grant = layout->top;
    if (grant->backing != BACKING_GRANT || !grant->writable || layout->mediated) return;
    for (; strlen(path) > strlen(grant->op.path); path = path_parent(path)) PUSH(&grant->pins, path);
}

/* A device can be written through a read-only mount, which keeps its owner from changing the host's node. */
static void lay_device(struct layout *layout, const struct mount_request *request, bool writable,
                       bool may_touch) {
    lay(layout, op_for(MOUNT_HOST, request, MOUNT_DEVICES | (may_touch ? 0 : MOUNT_READ_ONLY)), BACKING_GRANT,
        writable);
    allow(layout, request, writable ? RIGHTS_DEVICE : RIGHT_READ_FILE | RIGHT_IOCTL_DEV);
}

static void lay_grant(struct layout *layout, const struct mount_request *request) {
    enum access access = spec_access(&layout->spec->files, request->path);
    bool device = S_ISCHR(request->mode) || S_ISBLK(request->mode), writable = access == ACCESS_WRITE;
    const struct layer *top = layout->top;
    if (access < ACCESS_READ || request->nature == NATURE_PROCESSES ||
        (is_at(top, request) && top->op.flags & MOUNT_DEVICES))
        return;
    if (device) {
        lay_device(layout, request, writable, false);
        return;
    }
    writable &= request->nature == NATURE_FILES;
    if (shows_host(top) && top->writable == writable) return;
    pin(layout, path_parent(request->path));
    lay(layout, op_for(MOUNT_HOST, request, 0), BACKING_GRANT, writable);
    allow(layout, request, writable ? layout->write_rights : RIGHTS_READ);
}

static void lay_socket(struct layout *layout, const struct mount_request *request) {
    if (spec_denies(&layout->spec->files, request->path)) return;
    if (!shows_host(layout->top)) lay(layout, op_for(MOUNT_HOST, request, 0), BACKING_GRANT, false);
    allow(layout, request, RIGHT_RESOLVE_UNIX);
}

static void lay_tmpfs(struct layout *layout, const struct mount_request *request) {
    const struct file_spec *files = &layout->spec->files;
    bool writable = !files->unwritable && !spec_forbids_writing(files, request->path);
    lay(layout, op_for(MOUNT_PRIVATE, request, 0), BACKING_OURS, writable);
    allow(layout, request, (writable ? layout->write_rights : RIGHTS_READ) | RULE_PRIVATE);
}

static void lay_cache(struct layout *layout, const struct mount_request *request) {
    const struct layer *top = layout->top;
    bool covers_read_only_home =
        top->backing == BACKING_GRANT && !top->writable && !is_at(top, request) && S_ISDIR(request->mode);
    if ((top->backing != BACKING_OURS && !covers_read_only_home) ||
        spec_forbids_writing(&layout->spec->files, request->path))
        return;
    lay(layout, (struct mount_op){MOUNT_HOST, 0, S_IFDIR, request->path, request->source, NULL},
        BACKING_CACHE, true);
    PUSH(&layout->plan->rules, (struct access_rule){request->path, layout->write_rights | RULE_PRIVATE});
}

/* A path that aasm itself supplies appears only where no grant shows the host and no rule denies the path. */
static void lay_ours(struct layout *layout, const struct mount_request *request) {
    const struct layer *top = layout->top;
    const struct mount_op directory = {MAKE_DIRECTORY, 0, S_IFDIR | 0755, request->path, NULL, NULL};
    if (top->backing != BACKING_OURS || spec_access(&layout->spec->files, request->path) == ACCESS_DENIED)
        return;
    if (request->kind == MOUNT_FOR_SYSTEM) {
        lay(layout, op_for(MOUNT_HOST, request, 0), BACKING_SYSTEM, false);
        if (!text_equal(top->op.path, "/etc")) allow(layout, request, RIGHTS_READ);
    } else if (request->kind == MOUNT_FOR_TMPFS) {
        lay_tmpfs(layout, request);
    } else if (is_at(top, request)) {
        return;
    } else if (request->kind == MOUNT_FOR_FILE || request->kind == MOUNT_FOR_LINK) {
        lay(layout, op_for(request->kind == MOUNT_FOR_FILE ? MAKE_FILE : MAKE_SYMLINK, request, 0),
            BACKING_LEAF, false);
    } else if (top->writable) {
        /* Otherwise output written to a working directory that is not granted would silently vanish. */
        lay(layout, (struct mount_op){MOUNT_PRIVATE, 0, S_IFDIR | 0755, request->path, NULL, NULL},
            BACKING_OURS, false);
    } else {
        lay(layout, directory, BACKING_OURS, false);
        if (request->kind == MOUNT_FOR_DIRECTORY) allow(layout, request, RIGHTS_READ);
    }
}

static void lay_cover(struct layout *layout, const struct mount_request *request) {
    bool root = !request->path[1];
    if (is_at(layout->top, request)) return;
    enum mount_kind kind = !root && layout->top->backing == BACKING_OURS ? MAKE_DIRECTORY : MOUNT_PRIVATE;
    lay(layout, (struct mount_op){kind, 0, S_IFDIR | 0755, request->path, NULL, NULL}, BACKING_OURS, false);
    if (root) allow(layout, request, RIGHT_READ_DIR);
}

static void lay_kernel(struct layout *layout, const struct mount_request *request) {
    bool proc = request->kind == MOUNT_FOR_PROC,
         writable = !proc || !spec_forbids_writing(&layout->spec->files, request->path);
    if (is_at(layout->top, request) && layout->top->backing == BACKING_KERNEL) return;
    lay(layout, op_for(proc ? MOUNT_PROC : MOUNT_DEVPTS, request, 0), BACKING_KERNEL, writable);
    /* Debuggers write /proc/PID/mem, and threads name themselves through /proc. */
    allow(layout, request, RIGHT_READ_DIR | RIGHTS_DEVICE);
}

static void lay_cgroup(struct layout *layout, const struct mount_request *request) {
    bool over_host = shows_host(layout->top);
    if (spec_access(&layout->spec->files, request->path) == ACCESS_DENIED) return;
    lay(layout, op_for(MOUNT_CGROUP, request, over_host ? MOUNT_IF_PRESENT : 0), BACKING_KERNEL, false);
    if (!over_host) allow(layout, request, RIGHTS_READ);
}

/* The shim's files lie in /dev, which is private whatever is granted. */
static void lay_shim(struct layout *layout, const struct mount_request *request) {
    bool trace_buffer = request->kind == MOUNT_FOR_TRACE_BUFFER;
    enum mount_kind kind = trace_buffer                      ? MOUNT_TRACE_BUFFER
                           : request->kind == MOUNT_FOR_SHIM ? MOUNT_HOST
                                                             : MAKE_DIRECTORY;
    lay(layout, (struct mount_op){kind, 0, request->mode, request->path, request->source, NULL}, BACKING_LEAF,
        trace_buffer);
    if (request->kind != MOUNT_FOR_ASAN_PATH)
        allow(layout, request, RIGHT_READ_FILE | (trace_buffer ? RIGHT_WRITE_FILE : 0) | RULE_PRIVATE);
}

static void lay_trust(struct layout *layout, const struct mount_request *request) {
    bool over = request->kind == MOUNT_FOR_TRUST_OVER;
    if (over &&
        (!shows_host(layout->top) || spec_access(&layout->spec->files, request->path) == ACCESS_DENIED))
        return;
    lay(layout, (struct mount_op){MOUNT_FILE, 0, S_IFREG, request->path, NULL, request->content},
        BACKING_LEAF, false);
    allow(layout, request, RIGHT_READ_FILE);
}

static void lay_state(struct layout *layout, const struct mount_request *request) {
    if (request->kind == MOUNT_FOR_STATE) {
        uint32_t rights = layout->write_rights & ~request->withheld;
        lay(layout, (struct mount_op){MOUNT_HOST, 0, request->mode, request->path, request->source, NULL},
            BACKING_CACHE, rights & RIGHT_WRITE_FILE);
        allow(layout, request, rights | RULE_PRIVATE);
    } else if (layout->top->backing == BACKING_OURS && !is_at(layout->top, request)) {
        /* Even at a credential path, since the symlink shows nothing of the host's. */
        lay(layout, op_for(MAKE_SYMLINK, request, 0), BACKING_LEAF, false);
    }
}

static bool holds_tracked_files(const struct file_spec *files, const char *directory) {
    const char *rest = text_after(directory, text_format("%s/", host_env_project(files->host_env)));
    return rest && files->git->git_dir &&
           git_index_has_prefix(path_join(files->git->git_dir, "index"), text_format("%s/", rest));
}

/* Git takes a tracked file for changed unless it has its own size and times. So in a writable grant a denied
 * path stays in place, and the mount only keeps it from being executed. Before ABI 9, only a mask also hides
 * the sockets that are yet to be made in a directory, so it has one unless git needs to see it. */
static bool stays_visible(const struct layout *layout, const struct mount_request *request) {
    if (!layout->mediated || !layout->top->writable || layout->top->backing != BACKING_GRANT) return false;
    if (request->kind != MOUNT_FOR_READ_DENY || request->rule->origin.author == BY_AASM) return false;
    return S_ISREG(request->mode) ||
           (S_ISDIR(request->mode) && (layout->plan->landlock_abi >= ABI_RESOLVE_UNIX ||
                                       holds_tracked_files(&layout->spec->files, request->path)));
}

static void lay_restriction(struct layout *layout, const struct mount_request *request) {
    const struct layer *top = layout->top;
    bool mask = request->kind == MOUNT_FOR_READ_DENY || request->kind == MOUNT_FOR_CREDENTIALS ||
                request->kind == MOUNT_FOR_KERNEL_MASK || request->kind == MOUNT_FOR_HOST_SOCKET;
    bool named = request->kind == MOUNT_FOR_CREDENTIALS &&
                 spec_access(&layout->spec->files, request->path) != ACCESS_DENIED;
    if (named || !(shows_host(top) || top->backing == BACKING_KERNEL) || (!mask && !top->writable)) return;
    if (request->rule && (!request->mode || (!mask && layout->mediated && top->backing == BACKING_GRANT)))
        return;
    if (stays_visible(layout, request)) {
        lay(layout, op_for(MOUNT_AGAIN, request, MOUNT_NO_EXEC), top->backing, false);
        return;
    }
    if (request->rule) pin(layout, path_parent(request->path));
    uint32_t flags = !request->rule || top->backing == BACKING_KERNEL ? MOUNT_IF_PRESENT : 0;
    lay(layout, op_for(mask ? MOUNT_MASK : MOUNT_AGAIN, request, flags), mask ? BACKING_MASK : top->backing,
        false);
}

static void lay_request(struct layout *layout, const struct mount_request *request) {
    switch (request->kind) {
    case MOUNT_FOR_DEVICE:
        if (layout->top->backing == BACKING_OURS &&
            spec_access(&layout->spec->files, request->path) != ACCESS_DENIED)
            lay_device(layout, request, true, !request->owned);
        break;
    case MOUNT_FOR_SOCKET: lay_socket(layout, request); break;
    case MOUNT_FOR_GRANT: lay_grant(layout, request); break;
    case MOUNT_FOR_COVER: lay_cover(layout, request); break;
    case MOUNT_FOR_PROC:
    case MOUNT_FOR_DEVPTS: lay_kernel(layout, request); break;
    case MOUNT_FOR_CGROUP: lay_cgroup(layout, request); break;
    case MOUNT_FOR_TRUST:
    case MOUNT_FOR_TRUST_OVER: lay_trust(layout, request); break;
    case MOUNT_FOR_STATE:
    case MOUNT_FOR_STATE_LINK: lay_state(layout, request); break;
    case MOUNT_FOR_SHIM:
    case MOUNT_FOR_TRACE_BUFFER:
    case MOUNT_FOR_ASAN_PATH: lay_shim(layout, request); break;
    case MOUNT_FOR_CACHE:
        if (spec_access(&layout->spec->files, request->path) != ACCESS_DENIED) lay_cache(layout, request);
        break;
    case MOUNT_FOR_SYSTEM:
    case MOUNT_FOR_TMPFS:
    case MOUNT_FOR_FILE:
    case MOUNT_FOR_LINK:
    case MOUNT_FOR_DIRECTORY:
    case MOUNT_FOR_WORKDIR: lay_ours(layout, request); break;
    case MOUNT_FOR_PIN: pin(layout, request->path); break;
    case MOUNT_FOR_READ_DENY:
    case MOUNT_FOR_CREDENTIALS:
    case MOUNT_FOR_HOST_SOCKET:
    case MOUNT_FOR_WRITE_DENY:
    case MOUNT_FOR_KERNEL_MASK:
    case MOUNT_FOR_KERNEL_READ_ONLY: lay_restriction(layout, request); break;
    }
}

/* The kernel will not rename or remove a directory entry that is a mount point anywhere in the namespace,
 * even a covered one. So the grant is mounted once more over its pins, and renames across them do not fail
 * with EXDEV. */
static void emit(struct launch_plan *plan, struct layer *layer) {
    PUSH(&plan->mounts, layer->op);
    strings_sort_unique(&layer->pins);
    EACH (pinned, &layer->pins) PUSH(&plan->mounts, (struct mount_op){.kind = MOUNT_AGAIN, .path = *pinned});
    if (layer->pins.count && layer->op.path[1]) PUSH(&plan->mounts, layer->op);
}

static bool is_writable(const struct layout *layout, const char *path) {
    bool writable = false;
    EACH (layer, &layout->layers)
        if (path_within(path, (*layer)->op.path)) writable = (*layer)->writable;
    return writable;
}

void layout_plan(const struct spec *spec, const mount_list *mount_requests, bool mediated,
                 struct launch_plan *plan) {
    struct layer nothing = {.op.path = "", .backing = BACKING_OURS};
    /* Private directories get the same rights as grants, since a grant beneath one would inherit any more. */
    struct layout layout = {.spec = spec,
                            .plan = plan,
                            .mediated = mediated,
                            .write_rights = rights_to_write(spec),
                            .top = &nothing};
    EACH (request, mount_requests) {
        while (layout.top->below && !path_within(request->path, layout.top->op.path))
            layout.top = layout.top->below;
        lay_request(&layout, request);
    }
    EACH (layer, &layout.layers) emit(plan, *layer);
    if (!is_writable(&layout, "/tmp") && is_writable(&layout, "/dev/shm") &&
        !environment_get(&plan->environment, "TMPDIR"))
        environment_set(&plan->environment, "TMPDIR", "/dev/shm");
}
