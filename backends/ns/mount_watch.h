/* Watches the host's mounts beneath the grants, and has each change repeated in the sandbox.
 *
 * The kernel's propagation cannot do this. A mount that it brings in keeps the host's flags, and could be a
 * procfs or a devtmpfs, which the program would be free to read. */
#pragma once

#include "backends/linux/sandbox.h"
#include "base/os/mountinfo.h"

struct mount_watch {
    struct linux_sandbox *sandbox;
    int mountinfo;
    mount_table known;  /* the host's mounts, when we last looked */
    struct arena arena; /* of `known`, after a change */
    bool has_changed;
    struct loop_source source;
    struct process worker;
    struct error *failure; /* in memory that the worker shares */
};

#define MOUNT_WATCH_OF(owner) ((struct mount_watch){.sandbox = (owner), .mountinfo = -1})

/* Before the sandbox's mount namespace is made, so that no change is missed. */
MUST_USE bool mount_watch_open(struct mount_watch *watch, struct error *err);
/* Fills in `known`, for the plan. */
MUST_USE bool mount_watch_read(struct mount_watch *watch, struct error *err);
/* Once the program runs. */
void mount_watch_start(struct mount_watch *watch);
void mount_watch_close(struct mount_watch *watch);
