#include "backends/linux/kernel_mounts.h"

#include "base/path.h"

#include <errno.h>

static const char *const control_types[] = {"sysfs",      "cgroup",   "cgroup2",     "debugfs", "tracefs",
                                            "securityfs", "configfs", "bpf",         "pstore",  "efivarfs",
                                            "selinuxfs",  "fusectl",  "binfmt_misc", "resctrl", "devtmpfs",
                                            "devpts",     "mqueue",   NULL};

host_mounts host_mounts_of(const mount_table *table) {
    host_mounts mounts = {0};
    EACH (entry, table) {
        enum mount_nature nature =
            words_find(control_types, entry->type) >= 0 ? NATURE_CONTROLS : NATURE_FILES;
        PUSH(&mounts,
             (struct host_mount){entry->point, text_equal(entry->type, "proc") ? NATURE_PROCESSES : nature});
    }
    return mounts;
}

bool host_mounts_read(host_mounts *out, struct error *err) {
    mount_table table = {0};
    if (!mountinfo_read("self", &table))
        return error_set(err, errno, "%sread /proc/self/mountinfo",
                         errno == EACCES ? "inside another run, give that one --read /proc: " : "");
    *out = host_mounts_of(&table);
    return true;
}

enum mount_nature host_mounts_nature(const host_mounts *mounts, const char *path) {
    const struct host_mount *holder = NULL;
    EACH (mount, mounts)
        if (path_within(path, mount->path) && (!holder || path_within(mount->path, holder->path)))
            holder = mount;
    return holder ? holder->nature : NATURE_FILES;
}
