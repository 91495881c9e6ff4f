#include "backends/guest/layout.h"

#include "backends/common/baseline.h"
#include "base/os/install.h"
#include "base/path.h"
#include "netns/addresses.h"
#include "policy/host/system_directories.h"
#include "shim/trace_buffer.h"

const char *guest_relay_path(void) { return install_path("libexec/aasm/aasm-relay"); }

const char *guest_init_path(void) { return install_path("libexec/aasm/aasm-guest"); }

static void add_op(struct launch_plan *plan, struct mount_op op, uint32_t rights) {
    op.flags |= plan->mounts.count ? MOUNT_CREATE : 0;
    PUSH(&plan->mounts, op);
    if (rights)
        PUSH(&plan->rules,
             (struct access_rule){op.path, S_ISDIR(op.mode) ? rights : rights & RIGHTS_OF_FILES});
}

static void add_directory(struct launch_plan *plan, const char *path) {
    add_op(plan, (struct mount_op){MAKE_DIRECTORY, .mode = S_IFDIR | 0755, path}, 0);
}

static const char *add_host_file(struct launch_plan *plan, const char *path, const char *source) {
    const struct resolved_path real = resolve_path(source);
    add_op(plan, (struct mount_op){MOUNT_HOST, MOUNT_READ_ONLY, real.mode, path, real.path, NULL},
           RIGHTS_READ);
    return path;
}

static void add_device(struct launch_plan *plan, const char *path) {
    add_op(plan, (struct mount_op){MOUNT_HOST, MOUNT_DEVICES | MOUNT_READ_ONLY, S_IFCHR, path, path, NULL},
           RIGHTS_DEVICE);
}

const char *guest_add_file(struct guest_launch *launch, const char *name, const char *source) {
    return add_host_file(launch->sandbox, path_join(RUNTIME_DIRECTORY, name), source);
}

const char *guest_add_text(struct guest_launch *launch, const char *name, const char *content) {
    const char *path = path_join(RUNTIME_DIRECTORY, name);
    add_op(launch->sandbox, (struct mount_op){MAKE_FILE, .mode = S_IFREG, path, content}, RIGHT_READ_FILE);
    return path;
}

const char *guest_add_program(struct guest_launch *launch, const char *path) {
    return path_is_system(path) ? path : guest_add_file(launch, path_name(path), path);
}

void guest_add_device(struct guest_launch *launch, const char *path) { add_device(launch->sandbox, path); }

void guest_layout_for_trial(struct launch_plan *plan) {
    add_op(plan, (struct mount_op){MOUNT_PRIVATE, MOUNT_READ_ONLY, S_IFDIR | 0755, .path = "/"},
           RIGHT_READ_DIR);
    add_op(plan, (struct mount_op){MOUNT_PROC, .mode = S_IFDIR, "/proc"}, RIGHT_READ_DIR | RIGHTS_DEVICE);
    add_directory(plan, "/tmp");
    add_directory(plan, "/sys");
    for (const char *const *device = baseline_devices; *device; device++) add_device(plan, *device);
    for (const char *const *path = system_directories; *path; path++) {
        const struct resolved_path real = resolve_path(*path);
        if (real.mode && real.links.count)
            add_op(plan, (struct mount_op){MAKE_SYMLINK, .mode = S_IFLNK, *path, real.path}, 0);
        else if (real.mode)
            add_host_file(plan, *path, *path);
    }
}

static bool is_temporary(const char *path) {
    return text_equal(path, "/tmp") || text_equal(path, "/var/tmp") || text_equal(path, "/dev/shm");
}

/* The guest has its own /proc, /sys and /dev, and may keep what it reads of the system's files. */
static bool is_shared(const struct mount_op *op) {
    bool is_writable = !(op->flags & MOUNT_READ_ONLY);
    if (path_within(op->path, "/proc") || path_within(op->path, "/sys") ||
        (path_within(op->path, "/dev") && !path_within(op->path, "/dev/shm")))
        return false;
    if (op->kind != MOUNT_HOST) return mount_op_is_scratch(op) || is_temporary(op->path);
    return is_writable || !(path_is_system(op->path) || path_within(op->path, "/etc"));
}

static const struct guest_mount *holder_of(const guest_mounts *mounts, const char *path) {
    const struct guest_mount *deepest = NULL;
    EACH (mount, mounts)
        if (path_within(path, mount->path) && (mount->path[1] || !path_within(path, "/dev"))) deepest = mount;
    return deepest;
}

/* Sockets, mapped files and files with no name work better in a tmpfs of the guest's own. An entry there that
 * leads to a grant is still the sandbox's. */
static void list_mount(guest_mounts *mounts, const struct mount_op *op) {
    const struct guest_mount *holder = holder_of(mounts, op->path);
    if (is_temporary(op->path) && mount_op_is_scratch(op)) {
        PUSH(mounts, (struct guest_mount){op->path, true, true});
    } else if (holder && holder->is_tmpfs && op->kind != MAKE_SYMLINK &&
               !text_equal(op->path, holder->path)) {
        const char *end = strchrnul(op->path + strlen(holder->path) + 1, '/');
        PUSH(mounts, (struct guest_mount){text_slice(op->path, (size_t)(end - op->path)), false,
                                          *end || S_ISDIR(op->mode)});
    } else if (!holder && is_shared(op)) {
        PUSH(mounts, (struct guest_mount){op->path, false, S_ISDIR(op->mode)});
    }
}

void guest_layout_complete(struct guest_launch *launch, const struct guest_runtime *runtime) {
    struct launch_plan *plan = launch->sandbox;
    EACH (op, &plan->mounts) {
        list_mount(&launch->setup.mounts, op);
        /* Nothing answers on a machine's own loopback. */
        if (runtime->is_machine && op->kind == MAKE_FILE &&
            text_equal(op->source, LOOPBACK_RESOLVER_SETTINGS))
            op->source = RESOLVER_SETTINGS;
    }
    PUSH(&launch->setup.mounts, (struct guest_mount){SHIM_DIRECTORY, false, true});
    add_directory(plan, SHIM_DIRECTORY);
    add_directory(plan, GUEST_ROOT);
    add_directory(plan, RUNTIME_STATE);
    add_host_file(plan, RELAY_INSIDE, guest_relay_path());
    if (!runtime->is_machine) add_host_file(plan, GUEST_INIT_INSIDE, guest_init_path());
}
