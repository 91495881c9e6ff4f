/* The finished plan that aasm-launch carries out, and its encoding. The launcher decides nothing. */
#pragma once

#include "backends/linux/file_mediator/plan.h"
#include "base/os/landlock.h"

/* For a guest: its runtime's files, a directory that runsc can write, and the root that its file server
 * shares. */
#define RUNTIME_DIRECTORY "/dev/aasm-runtime"
#define RUNTIME_STATE RUNTIME_DIRECTORY "/state"
#define GUEST_ROOT "/dev/aasm-guest"

/* Paths hold no symlink, and the launcher follows none. The first operation mounts `/`. */
enum mount_kind {
    MOUNT_HOST,    /* the host's `source` */
    MOUNT_PRIVATE, /* a new, empty directory */
    MOUNT_PROC,
    MOUNT_DEVPTS,
    MOUNT_CGROUP,       /* the sandbox's own cgroup, read-only */
    MOUNT_TRACE_BUFFER, /* a new file for the shim, in its own tmpfs, which the program cannot fill */
    MOUNT_FILE,         /* a new file that holds `content`, and does not count against `tmpfs_bytes` */
    MOUNT_AGAIN,        /* what is already at `path`, over itself */
    MOUNT_MASK,         /* something empty and unreadable, over what is at `path` */
    MAKE_DIRECTORY,
    MAKE_FILE,    /* holding `source` */
    MAKE_SYMLINK, /* to `source` */
    MOUNT_KIND_COUNT,
};

enum mount_flag {
    MOUNT_READ_ONLY = 1 << 0,
    MOUNT_DEVICES = 1 << 1,
    MOUNT_CREATE = 1 << 2, /* `path` lies in a directory of ours, and may be created */
    MOUNT_IF_PRESENT = 1 << 3,
    MOUNT_NO_EXEC = 1 << 4,
};

struct mount_op {
    uint32_t kind, flags, mode;
    const char *path, *source;
    struct bytes *content; /* it may be filled in until the plan is encoded */
};

static inline bool mount_op_is_scratch(const struct mount_op *op) {
    return op->kind == MOUNT_PRIVATE && !(op->flags & MOUNT_READ_ONLY);
}

/* Landlock rights beneath a path, as the program sees it. */
struct access_rule {
    const char *path;
    uint32_t rights;
};

/* Flags among the rights. The rule is left out if its path is not there, or if it leads to something that
 * Landlock does not govern, such as a memfd that an outer sandbox serves in place of the file. */
#define RULE_IF_PRESENT (1U << 31)
#define RULE_IF_GOVERNED (1U << 30)

/* More flags. */
#define RULE_PRIVATE (1U << 29)  /* what is there is the sandbox's own */
#define RULE_MEDIATED (1U << 28) /* only the file mediator may write there */
#define RULE_GUARDED (1U << 27)  /* and it judges each name */

static inline bool rule_writes_files(const struct access_rule *rule) {
    return (rule->rights & (RIGHT_WRITE_FILE | RIGHT_IOCTL_DEV)) == RIGHT_WRITE_FILE;
}

struct process_limit {
    uint32_t resource; /* an RLIMIT_ number */
    uint64_t value;
};

struct launch_plan {
    uint32_t uid, gid;
    uint32_t switch_account; /* drop the caller's identity and groups for `uid` and `gid` */
    uint64_t capabilities;   /* that the program and init keep, as bits */
    uint32_t root_is_image;  /* so it could hold set-id files already, and more may be made there */
    uint32_t landlock_abi;
    uint32_t terminal_fds, foreground;
    uint32_t networked;       /* the program waits until the supervisor says that its network is up */
    uint32_t mediated;        /* calls are carried out, which needs the listener and the program's memory */
    uint32_t denied_tcp;      /* the rights that Landlock withholds, where it can */
    uint32_t own_proc_rights; /* on the program's own directory of the host's /proc */
    struct bytes terminal_modes, terminal_size;
    VEC(struct mount_op) mounts;
    VEC(struct access_rule) rules;
    struct guard_plan guard;
    VEC(uint32_t) kept_fds;
    VEC(struct process_limit) limits;
    uint64_t tmpfs_bytes; /* 0 leaves the kernel's limit, which is half of memory */
    uint32_t trace_buffer_bytes;
    struct bytes trace_buffer_head;
    struct bytes built_in_filter, policy_filter;
    struct bytes
        filter_without_listener; /* for when an outer sandbox holds the listener; empty if `mediated` */
    const char *workdir;
    strings argv; /* empty for a trial launch, which takes every step but the last */
    strings environment;
};

/* What the sandbox's one tmpfs calls the file or directory that it holds for an operation. */
const char *launch_plan_node_name(const struct launch_plan *plan, const struct mount_op *op);

struct bytes launch_plan_encode(const struct launch_plan *plan);
/* The result points into `encoded`. */
MUST_USE bool launch_plan_decode(struct bytes encoded, struct launch_plan *out, struct error *err);
