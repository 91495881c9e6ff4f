/* The candidate mounts of the sandbox's root, in the order in which layout.c considers them. */
#pragma once

#include "backends/common/trust.h"
#include "backends/linux/kernel_mounts.h"
#include "policy/spec.h"
#include "shim/trace_buffer.h"

/* The order matters: requests for the same path are sorted by it, and each sees the earlier ones' mounts. */
enum mount_purpose {
    MOUNT_FOR_DEVICE, /* of the baseline */
    MOUNT_FOR_SOCKET,
    MOUNT_FOR_WRITE_DENY, /* before a read grant of the same path, which would leave it nothing to hold */
    MOUNT_FOR_GRANT,
    MOUNT_FOR_SYSTEM, /* read-only, from the baseline */
    MOUNT_FOR_COVER,  /* an empty directory, even where a broader grant would show the host's */
    MOUNT_FOR_PROC,
    MOUNT_FOR_DEVPTS,
    MOUNT_FOR_CGROUP,
    MOUNT_FOR_STATE,      /* a tool's */
    MOUNT_FOR_TRUST,      /* in our own directory */
    MOUNT_FOR_TRUST_OVER, /* over a file of the host's */
    MOUNT_FOR_SHIM,
    MOUNT_FOR_TRACE_BUFFER,
    MOUNT_FOR_ASAN_PATH,
    MOUNT_FOR_TMPFS,
    MOUNT_FOR_CACHE,
    MOUNT_FOR_FILE, /* generated */
    MOUNT_FOR_STATE_LINK,
    MOUNT_FOR_LINK,
    MOUNT_FOR_DIRECTORY,
    MOUNT_FOR_WORKDIR,
    MOUNT_FOR_READ_DENY,
    MOUNT_FOR_CREDENTIALS,
    MOUNT_FOR_HOST_SOCKET, /* a mask */
    MOUNT_FOR_PIN,         /* a symlink that leads to a denied or protected path */
    MOUNT_FOR_KERNEL_MASK,
    MOUNT_FOR_KERNEL_READ_ONLY,
};

struct mount_request {
    enum mount_purpose kind;
    const char *path;
    mode_t mode;
    const char *source;       /* a link's target, a file's content, or the cache on the host */
    const struct rule *rule;  /* of a restriction */
    struct bytes *content;    /* of a trust file */
    enum mount_nature nature; /* of a grant */
    uint32_t withheld;        /* Landlock rights, of a tool's state */
    bool owned;               /* a device that the program's user could chmod on the host */
};
typedef VEC(struct mount_request) mount_list;

/* What the sandbox gets beyond its policy's grants. */
struct extras {
    bool cgroup, shim;
    bool unmediated;     /* there is no file mediator, so mounts hold what they can of its rules */
    bool masks_sockets;  /* Landlock cannot keep the program from the host's */
    struct trust *trust; /* or NULL */
};

#define TRUST_DIRECTORY SHIM_DIRECTORY "/trust"

/* Looks at the host, and changes nothing. Sorted by path, with a directory before what it holds. */
MUST_USE bool mount_list_build(const struct spec *spec, const mount_table *table, struct extras extras,
                               mount_list *out, struct error *err);
