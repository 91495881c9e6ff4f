#include "cgroup/hierarchy.h"

#include "base/fd.h"
#include "base/os/mountinfo.h"
#include "base/path.h"

#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

enum { MAX_MEMBERSHIP_BYTES = 64 << 10 };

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
    mount_table table;
    if (!mountinfo_read("self", &table)) return error_set(err, errno, "read /proc/self/mountinfo");
    *out = (struct hierarchy){0};
    EACH (entry, &table) {
        if (!text_equal(entry->type, "cgroup2")) continue;
        struct hierarchy found = {entry->point, entry->root};
        struct statvfs mount;
        if (!hierarchy_holds(found.mount_point) || !hierarchy_group_of(&found, 0)) continue;
        *out = found;
        if (statvfs(found.mount_point, &mount) == 0 && !(mount.f_flag & ST_RDONLY)) break;
    }
    return out->mount_point || error_set(err, 0, "cgroup v2 is not mounted");
}
