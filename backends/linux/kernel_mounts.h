/* Where the host has mounted the kernel's own file systems, which no grant may expose or make writable. */
#pragma once

#include "base/error.h"
#include "base/os/mountinfo.h"

enum mount_nature { NATURE_FILES, NATURE_CONTROLS, NATURE_PROCESSES };

struct host_mount {
    const char *path;
    enum mount_nature nature;
};
typedef VEC(struct host_mount) host_mounts;

MUST_USE bool host_mounts_read(host_mounts *out, struct error *err);
/* The same in two steps, for a caller that watches the descriptor. Negative on failure. */
int host_mounts_open(struct error *err);
MUST_USE bool host_mounts_read_table(int mountinfo, mount_table *out, struct error *err);
enum mount_nature mount_nature_of(const struct mount_entry *entry);
host_mounts host_mounts_of(const mount_table *table);
/* Of the mount that holds a real path. */
enum mount_nature host_mounts_nature(const host_mounts *mounts, const char *path);
