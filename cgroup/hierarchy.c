#include "cgroup/hierarchy.h"

#include "base/fd.h"
#include "base/path.h"

#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

enum {
    MAX_MOUNTINFO_BYTES = 64 << 20,
    MAX_MEMBERSHIP_BYTES = 64 << 10,
    ROOT_FIELD = 3,
    MOUNT_POINT_FIELD = 4
};

/* The kernel writes a space, a tab, a newline and a backslash as three octal digits. */
static const char *unescaped(const char *field) {
    struct buffer out = {0};
    for (; *field; field++) {
        bool octal = *field == '\\' && strspn(field + 1, "01234567") >= 3;
        buffer_add(&out, octal ? &(char){(char)strtoul(text_slice(field + 1, 3), NULL, 8)} : field, 1);
        if (octal) field += 3;
    }
    return buffer_text(&out);
}

bool hierarchy_holds(const char *directory) {
    struct statfs system;
    return statfs(directory, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
}

const char *hierarchy_group_of(const struct hierarchy *hierarchy, pid_t pid) {
    const char *text =
        file_text(pid ? text_format("/proc/%d/cgroup", pid) : "/proc/self/cgroup", MAX_MEMBERSHIP_BYTES);
    strings lines = text_split(text ? text : "", '\n');
    EACH (line, &lines) {
        const char *group = text_after(*line, "0::");
        if (group && *group == '/' && !path_has_dotdot(group) && path_within(group, hierarchy->root))
            return path_clean(text_format("%s/%s", hierarchy->mount_point, group + strlen(hierarchy->root)));
    }
    return NULL;
}

bool hierarchy_find(struct hierarchy *out, struct error *err) {
    const char *table = file_text("/proc/self/mountinfo", MAX_MOUNTINFO_BYTES);
    if (!table) return error_set(err, errno, "read /proc/self/mountinfo");
    strings lines = text_split(table, '\n');
    *out = (struct hierarchy){0};
    EACH (line, &lines) {
        strings fields = strstr(*line, " - cgroup2 ") ? text_split(*line, ' ') : (strings){0};
        if (fields.count <= MOUNT_POINT_FIELD) continue;
        struct hierarchy found = {unescaped(fields.items[MOUNT_POINT_FIELD]),
                                  unescaped(fields.items[ROOT_FIELD])};
        struct statvfs mount;
        if (!hierarchy_holds(found.mount_point) || !hierarchy_group_of(&found, 0)) continue;
        *out = found;
        if (statvfs(found.mount_point, &mount) == 0 && !(mount.f_flag & ST_RDONLY)) break;
    }
    return out->mount_point || error_set(err, 0, "cgroup v2 is not mounted");
}
