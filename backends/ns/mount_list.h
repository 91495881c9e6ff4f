/* Everything that has a say in what the tree's root holds, in the order in which it is laid down. */
#pragma once

#include "backends/common/trust.h"
#include "backends/linux/kernel_mounts.h"
#include "policy/spec.h"
#include "shim/trace_buffer.h"

/* At one path, an earlier kind comes first. */
enum item_kind {
    ITEM_DEVICE, /* of the baseline */
    ITEM_SOCKET,
    ITEM_FREEZE, /* before a read grant of the same path, which would leave it nothing to hold */
    ITEM_GRANT,
    ITEM_SYSTEM, /* read-only, from the baseline */
    ITEM_COVER,  /* an empty directory, even where a broader grant would show the host's */
    ITEM_PROC,
    ITEM_DEVPTS,
    ITEM_CGROUP,
    ITEM_STATE,      /* a tool's */
    ITEM_TRUST,      /* in our own directory */
    ITEM_TRUST_OVER, /* over a file of the host's */
    ITEM_SHIM,
    ITEM_BOARD,
    ITEM_DETOUR,
    ITEM_SCRATCH,
    ITEM_CACHE,
    ITEM_FILE, /* generated */
    ITEM_STATE_LINK,
    ITEM_LINK,
    ITEM_DIRECTORY,
    ITEM_WORKDIR,
    ITEM_HIDE,
    ITEM_STORE,
    ITEM_PIN, /* a symlink on the way to something hidden or frozen */
    ITEM_KERNEL_HIDE,
    ITEM_KERNEL_FREEZE,
};

struct item {
    enum item_kind kind;
    const char *path;
    mode_t mode;
    const char *source;       /* a link's target, a file's content, or the cache on the host */
    const struct rule *rule;  /* of a restriction */
    struct bytes *content;    /* of a trust file */
    enum mount_nature nature; /* of a grant */
    bool owned;               /* a device that the program's user could chmod on the host */
};
typedef VEC(struct item) items;

/* What the tree is given that its policy does not speak of. */
struct extras {
    bool cgroup, shim;
    struct trust *trust; /* or NULL */
};

#define TRUST_DIRECTORY SHIM_DIRECTORY "/trust"
#define STATE_DIRECTORY SHIM_DIRECTORY "/state"

/* Looks at the host, and changes nothing. Sorted by path, with a directory before what it holds. */
MUST_USE bool inventory_take(const struct spec *spec, struct extras extras, items *out, struct error *err);
