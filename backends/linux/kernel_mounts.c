#include "backends/linux/kernel_mounts.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>

enum { MAX_MOUNTINFO_BYTES = 64 << 20 };

static const char *const control_types[] = {"sysfs",      "cgroup",   "cgroup2",     "debugfs", "tracefs",
                                            "securityfs", "configfs", "bpf",         "pstore",  "efivarfs",
                                            "selinuxfs",  "fusectl",  "binfmt_misc", "resctrl", "devtmpfs",
                                            "devpts",     "mqueue",   NULL};

enum mount_nature mount_nature_of(const struct mount_entry *entry) {
    if (text_equal(entry->type, "proc")) return NATURE_PROCESSES;
    return words_find(control_types, entry->type) >= 0 ? NATURE_CONTROLS : NATURE_FILES;
}

host_mounts host_mounts_of(const mount_table *table) {
    host_mounts mounts = {0};
    EACH (entry, table) PUSH(&mounts, (struct host_mount){entry->point, mount_nature_of(entry)});
    return mounts;
}

int host_mounts_open(struct error *err) {
    int fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_set(err, errno, "%sread /proc/self/mountinfo",
                  errno == EACCES ? "inside another run, give that one --read /proc: " : "");
    return fd;
}

bool host_mounts_read_table(int mountinfo, mount_table *out, struct error *err) {
    struct buffer text = {0};
    if (lseek(mountinfo, 0, SEEK_SET) < 0 || !fd_read_all(mountinfo, MAX_MOUNTINFO_BYTES, &text))
        return error_set(err, errno, "read /proc/self/mountinfo");
    *out = mountinfo_parse(buffer_text(&text));
    return true;
}

bool host_mounts_read(host_mounts *out, struct error *err) {
    mount_table table = {0};
    SCOPED_FD mountinfo = host_mounts_open(err);
    if (mountinfo < 0 || !host_mounts_read_table(mountinfo, &table, err)) return false;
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
