#include "backends/ns/layout.h"

#include "backends/linux/rights.h"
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
    watches *watched;
    uint32_t write_rights;
    VEC(struct layer *) layers;
    struct layer *top; /* what shows at the path in hand */
};

static bool shows_host(const struct layer *layer) {
    return layer->backing == BACKING_GRANT || layer->backing == BACKING_SYSTEM;
}

static bool is_at(const struct layer *layer, const struct item *item) {
    return text_equal(layer->op.path, item->path);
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

static struct mount_op op_for(enum mount_kind kind, const struct item *item, uint32_t flags) {
    return (struct mount_op){
        kind, flags, item->mode, item->path, kind == MOUNT_HOST ? item->path : item->source, NULL};
}

static void allow(const struct layout *layout, const struct item *item, uint32_t rights) {
    PUSH(&layout->plan->rules,
         (struct access_rule){item->path, S_ISDIR(item->mode) ? rights : rights & RIGHTS_OF_FILES});
}

/* Keeps `path` and the directories above it, up to the writable grant, from being renamed or removed. */
static void pin(const struct layout *layout, const char *path) {
    struct layer *grant = layout->top;
    if (grant->backing != BACKING_GRANT || !grant->writable) return;
    for (; strlen(path) > strlen(grant->op.path); path = path_parent(path)) PUSH(&grant->pins, path);
}

/* A device can be written through a read-only mount, which keeps its owner from changing the host's node. */
static void lay_device(struct layout *layout, const struct item *item, bool writable, bool may_touch) {
    lay(layout, op_for(MOUNT_HOST, item, MOUNT_DEVICES | (may_touch ? 0 : MOUNT_READ_ONLY)), BACKING_GRANT,
        writable);
    allow(layout, item, writable ? RIGHTS_DEVICE : RIGHT_READ_FILE | RIGHT_IOCTL_DEV);
}

static void lay_grant(struct layout *layout, const struct item *item) {
    enum access access = spec_access(&layout->spec->files, item->path);
    bool device = S_ISCHR(item->mode) || S_ISBLK(item->mode), writable = access == ACCESS_WRITE;
    const struct layer *top = layout->top;
    if (access < ACCESS_READ || item->nature == NATURE_PROCESSES ||
        (is_at(top, item) && top->op.flags & MOUNT_DEVICES))
        return;
    if (device) {
        lay_device(layout, item, writable, false);
        return;
    }
    writable &= item->nature == NATURE_FILES;
    if (shows_host(top) && top->writable == writable) return;
    pin(layout, path_parent(item->path));
    lay(layout, op_for(MOUNT_HOST, item, 0), BACKING_GRANT, writable);
    allow(layout, item, writable ? layout->write_rights : RIGHTS_READ);
}

static void lay_socket(struct layout *layout, const struct item *item) {
    if (rules_holding(&layout->spec->files.hidden, item->path)) return;
    if (!shows_host(layout->top)) lay(layout, op_for(MOUNT_HOST, item, 0), BACKING_GRANT, false);
    allow(layout, item, RIGHT_RESOLVE_UNIX);
}

static void lay_scratch(struct layout *layout, const struct item *item) {
    const struct file_spec *files = &layout->spec->files;
    bool writable = !files->unwritable && !spec_forbids_writing(files, item->path);
    lay(layout, op_for(MOUNT_PRIVATE, item, 0), BACKING_OURS, writable);
    allow(layout, item, writable ? layout->write_rights : RIGHTS_READ);
}

static void lay_cache(struct layout *layout, const struct item *item) {
    const struct layer *top = layout->top;
    bool covers_read_only_home =
        top->backing == BACKING_GRANT && !top->writable && !is_at(top, item) && S_ISDIR(item->mode);
    if ((top->backing != BACKING_OURS && !covers_read_only_home) ||
        spec_forbids_writing(&layout->spec->files, item->path))
        return;
    lay(layout, (struct mount_op){MOUNT_HOST, 0, S_IFDIR, item->path, item->source, NULL}, BACKING_CACHE,
        true);
    PUSH(&layout->plan->rules, (struct access_rule){item->path, layout->write_rights});
}

/* Whatever is ours appears only where no grant shows the host and no rule denies the path. */
static void lay_ours(struct layout *layout, const struct item *item) {
    const struct layer *top = layout->top;
    const struct mount_op directory = {MAKE_DIRECTORY, 0, S_IFDIR | 0755, item->path, NULL, NULL};
    if (top->backing != BACKING_OURS || spec_access(&layout->spec->files, item->path) == ACCESS_DENIED)
        return;
    if (item->kind == ITEM_SYSTEM) {
        lay(layout, op_for(MOUNT_HOST, item, 0), BACKING_SYSTEM, false);
        if (!text_equal(top->op.path, "/etc")) allow(layout, item, RIGHTS_READ);
    } else if (item->kind == ITEM_SCRATCH) {
        lay_scratch(layout, item);
    } else if (is_at(top, item)) {
        return;
    } else if (item->kind == ITEM_FILE || item->kind == ITEM_LINK) {
        lay(layout, op_for(item->kind == ITEM_FILE ? MAKE_FILE : MAKE_SYMLINK, item, 0), BACKING_LEAF, false);
    } else if (top->writable) {
        /* Otherwise output written to a working directory that is not granted would vanish without an error.
         */
        lay(layout, (struct mount_op){MOUNT_PRIVATE, 0, S_IFDIR | 0755, item->path, NULL, NULL}, BACKING_OURS,
            false);
    } else {
        lay(layout, directory, BACKING_OURS, false);
        if (item->kind == ITEM_DIRECTORY) allow(layout, item, RIGHTS_READ);
    }
}

static void lay_cover(struct layout *layout, const struct item *item) {
    bool root = !item->path[1];
    if (is_at(layout->top, item)) return;
    enum mount_kind kind = !root && layout->top->backing == BACKING_OURS ? MAKE_DIRECTORY : MOUNT_PRIVATE;
    lay(layout, (struct mount_op){kind, 0, S_IFDIR | 0755, item->path, NULL, NULL}, BACKING_OURS, false);
    if (root) allow(layout, item, RIGHT_READ_DIR);
}

static void lay_kernel(struct layout *layout, const struct item *item) {
    bool proc = item->kind == ITEM_PROC,
         writable = !proc || !spec_forbids_writing(&layout->spec->files, item->path);
    if (is_at(layout->top, item) && layout->top->backing == BACKING_KERNEL) return;
    lay(layout, op_for(proc ? MOUNT_PROC : MOUNT_DEVPTS, item, 0), BACKING_KERNEL, writable);
    /* Debuggers write /proc/PID/mem, and threads name themselves through /proc. */
    allow(layout, item, RIGHT_READ_DIR | RIGHTS_DEVICE);
}

static void lay_cgroup(struct layout *layout, const struct item *item) {
    bool over_host = shows_host(layout->top);
    if (spec_access(&layout->spec->files, item->path) == ACCESS_DENIED) return;
    lay(layout, op_for(MOUNT_CGROUP, item, over_host ? MOUNT_IF_PRESENT : 0), BACKING_KERNEL, false);
    if (!over_host) allow(layout, item, RIGHTS_READ);
}

/* They lie in /dev, which is ours whatever is granted. */
static void lay_shim(struct layout *layout, const struct item *item) {
    bool board = item->kind == ITEM_BOARD;
    enum mount_kind kind = board ? MOUNT_BOARD : item->kind == ITEM_SHIM ? MOUNT_HOST : MAKE_DIRECTORY;
    lay(layout, (struct mount_op){kind, 0, item->mode, item->path, item->source, NULL}, BACKING_LEAF, board);
    if (item->kind != ITEM_DETOUR) allow(layout, item, RIGHT_READ_FILE | (board ? RIGHT_WRITE_FILE : 0));
}

static void lay_trust(struct layout *layout, const struct item *item) {
    bool over = item->kind == ITEM_TRUST_OVER;
    if (over && (!shows_host(layout->top) || spec_access(&layout->spec->files, item->path) == ACCESS_DENIED))
        return;
    lay(layout, (struct mount_op){MOUNT_FILE, 0, S_IFREG, item->path, NULL, item->content}, BACKING_LEAF,
        false);
    allow(layout, item, RIGHT_READ_FILE);
}

static void lay_state(struct layout *layout, const struct item *item) {
    if (item->kind == ITEM_STATE) {
        lay(layout, (struct mount_op){MOUNT_HOST, 0, S_IFDIR, item->path, item->source, NULL}, BACKING_CACHE,
            true);
        allow(layout, item, layout->write_rights);
    } else if (layout->top->backing == BACKING_OURS && !is_at(layout->top, item)) {
        /* Even where the host has a credential store, of which this shows nothing. */
        lay(layout, op_for(MAKE_SYMLINK, item, 0), BACKING_LEAF, false);
    }
}

static void watch(const struct layout *layout, const struct item *item) {
    bool frozen = item->kind == ITEM_FREEZE;
    if (layout->top->backing != BACKING_GRANT) return;
    /* Of what aasm hides by itself, an absent one matters only if the tree could plant it. */
    if (!item->mode && !frozen && item->rule->origin.author == BY_AASM) {
        if (!layout->top->writable) return;
        frozen = true;
    }
    PUSH(layout->watched,
         (struct watch){.domain = frozen ? DOMAIN_WRITE : DOMAIN_READ, .before = item->rule->place});
}

static void lay_restriction(struct layout *layout, const struct item *item) {
    const struct layer *top = layout->top;
    bool hide = item->kind == ITEM_HIDE || item->kind == ITEM_STORE || item->kind == ITEM_KERNEL_HIDE;
    bool named = item->kind == ITEM_STORE && spec_access(&layout->spec->files, item->path) != ACCESS_DENIED;
    if (named || !(shows_host(top) || top->backing == BACKING_KERNEL) || (!hide && !top->writable)) return;
    if (item->rule) watch(layout, item);
    if (item->rule && !item->mode) return;
    if (item->rule) pin(layout, path_parent(item->path));
    uint32_t flags = !item->rule || top->backing == BACKING_KERNEL ? MOUNT_IF_PRESENT : 0;
    lay(layout, op_for(hide ? MOUNT_HIDE : MOUNT_AGAIN, item, flags), hide ? BACKING_MASK : top->backing,
        false);
}

static void lay_item(struct layout *layout, const struct item *item) {
    switch (item->kind) {
    case ITEM_DEVICE:
        if (layout->top->backing == BACKING_OURS &&
            spec_access(&layout->spec->files, item->path) != ACCESS_DENIED)
            lay_device(layout, item, true, !item->owned);
        break;
    case ITEM_SOCKET: lay_socket(layout, item); break;
    case ITEM_GRANT: lay_grant(layout, item); break;
    case ITEM_COVER: lay_cover(layout, item); break;
    case ITEM_PROC:
    case ITEM_DEVPTS: lay_kernel(layout, item); break;
    case ITEM_CGROUP: lay_cgroup(layout, item); break;
    case ITEM_TRUST:
    case ITEM_TRUST_OVER: lay_trust(layout, item); break;
    case ITEM_STATE:
    case ITEM_STATE_LINK: lay_state(layout, item); break;
    case ITEM_SHIM:
    case ITEM_BOARD:
    case ITEM_DETOUR: lay_shim(layout, item); break;
    case ITEM_CACHE:
        if (spec_access(&layout->spec->files, item->path) != ACCESS_DENIED) lay_cache(layout, item);
        break;
    case ITEM_SYSTEM:
    case ITEM_SCRATCH:
    case ITEM_FILE:
    case ITEM_LINK:
    case ITEM_DIRECTORY:
    case ITEM_WORKDIR: lay_ours(layout, item); break;
    case ITEM_PIN: pin(layout, item->path); break;
    case ITEM_HIDE:
    case ITEM_STORE:
    case ITEM_FREEZE:
    case ITEM_KERNEL_HIDE:
    case ITEM_KERNEL_FREEZE: lay_restriction(layout, item); break;
    }
}

/* The kernel will not rename or remove a directory entry that is a mount point anywhere in the namespace,
 * even out of sight. So the grant is mounted once more over its pins, and renames across them do not fail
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

void layout_plan(const struct spec *spec, const items *inventory, struct launch_plan *plan,
                 watches *watched) {
    struct layer nothing = {.op.path = "", .backing = BACKING_OURS};
    /* The same rights in the scratch, since a grant beneath it would inherit any more. */
    struct layout layout = {.spec = spec,
                            .plan = plan,
                            .watched = watched,
                            .write_rights = rights_to_write(spec),
                            .top = &nothing};
    EACH (item, inventory) {
        while (layout.top->below && !path_within(item->path, layout.top->op.path))
            layout.top = layout.top->below;
        lay_item(&layout, item);
    }
    EACH (layer, &layout.layers) emit(plan, *layer);
    if (!is_writable(&layout, "/tmp") && is_writable(&layout, "/dev/shm") &&
        !environment_get(&plan->environment, "TMPDIR"))
        environment_set(&plan->environment, "TMPDIR", "/dev/shm");
}
