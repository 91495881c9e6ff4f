#include "backends/kernel_mounts.h"

#include "base/fd.h"
#include "base/path.h"

enum { MAX_MOUNTINFO_BYTES = 64 << 20, MOUNT_POINT_FIELD = 4 };

static const char *const control_types[] = {"sysfs",      "cgroup",   "cgroup2",     "debugfs", "tracefs",
                                            "securityfs", "configfs", "bpf",         "pstore",  "efivarfs",
                                            "selinuxfs",  "fusectl",  "binfmt_misc", "resctrl", "devtmpfs",
                                            "devpts",     "mqueue",   NULL};

/* The kernel writes a space, tab, newline or backslash as three octal digits. */
static const char *unescape(const char *at) {
    char *path = text_slice(at, strcspn(at, " ")), *out = path;
    for (const char *in = path; *in; in++) {
        bool escape = *in == '\\' && strspn(in + 1, "01234567") >= 3;
        *out++ = (char)(escape ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
        if (escape) in += 3;
    }
    *out = '\0';
    return path;
}

host_mounts host_mounts_parse(const char *mountinfo) {
    host_mounts mounts = {0};
    strings lines = text_split(mountinfo, '\n');
    EACH (line, &lines) {
        const char *point = *line, *tail = strstr(*line, " - ");
        for (int field = 0; field < MOUNT_POINT_FIELD && point; field++) point = strchr(point + 1, ' ');
        if (!point || !tail || point[1] != '/') continue;
        const char *type = unescape(tail + 3);
        enum mount_nature nature = words_find(control_types, type) >= 0 ? NATURE_CONTROLS : NATURE_FILES;
        PUSH(&mounts,
             (struct host_mount){unescape(point + 1), text_equal(type, "proc") ? NATURE_PROCESSES : nature});
    }
    return mounts;
}

bool host_mounts_read(host_mounts *out, struct error *err) {
    const char *text = file_text("/proc/self/mountinfo", MAX_MOUNTINFO_BYTES);
    if (!text)
        return error_set(err, errno, "%sread /proc/self/mountinfo",
                         errno == EACCES ? "inside another run, give that one --read /proc: " : "");
    *out = host_mounts_parse(text);
    return true;
}

enum mount_nature host_mounts_nature(const host_mounts *mounts, const char *path) {
    const struct host_mount *holder = NULL;
    EACH (mount, mounts)
        if (path_within(path, mount->path) && (!holder || path_within(mount->path, holder->path)))
            holder = mount;
    return holder ? holder->nature : NATURE_FILES;
}
