#include "oci/monitor/container_state.h"

#include "base/fd.h"
#include "cgroup/hierarchy.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { MAX_TABLE_BYTES = 1 << 20, HEADING_LINES = 2 };

/* Once a tunnel's module is loaded, the kernel puts its fallback device in every new namespace. */
static const char *const built_in_interfaces[] = {
    "lo", "tunl0", "sit0", "ip6tnl0", "gre0", "gretap0", "erspan0", "ip6gre0", "ip_vti0", "ip6_vti0", NULL};

bool container_state_has_interfaces(pid_t process) {
    const char *table = file_text(text_format("/proc/%d/net/dev", process), MAX_TABLE_BYTES);
    const strings lines = text_split(table ? table : "", '\n');
    for (size_t i = HEADING_LINES; i < lines.count; i++) {
        const char *name = lines.items[i] + strspn(lines.items[i], " ");
        if (words_find(built_in_interfaces, text_slice(name, strcspn(name, ":"))) < 0) return true;
    }
    return lines.count <= HEADING_LINES;
}

bool container_state_shares_our_network(pid_t process) {
    struct stat ours, theirs;
    return stat("/proc/self/ns/net", &ours) == 0 &&
           stat(text_format("/proc/%d/ns/net", process), &theirs) == 0 && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
}

/* A kernel without swap support has no /proc/swaps. After any other failure, swap has to be assumed. */
static bool host_has_swap(void) {
    const char *areas = file_text("/proc/swaps", MAX_TABLE_BYTES);
    return areas ? text_split(areas, '\n').count > 1 : errno != ENOENT;
}

/* memory.max does not limit swap. memory.swap.max is missing if the kernel does not account for swap. */
static bool can_swap(int group) {
    uint64_t limit = 0;
    if (group_file_number(group, "memory.swap.max", NULL, &limit) && !limit) return false;
    return host_has_swap();
}

void container_state_limits(pid_t process, uint64_t out[CONTROLLER_COUNT]) {
    struct hierarchy hierarchy;
    struct error err;
    const char *path = hierarchy_find(&hierarchy, &err) ? hierarchy_group_of(&hierarchy, process) : NULL;
    SCOPED_FD group = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (group < 0) return;
    const struct group_limits held = group_file_limits(group, true);
    out[CONTROLLER_MEMORY] = can_swap(group) ? 0 : held.memory_bytes;
    out[CONTROLLER_PIDS] = held.pids;
    out[CONTROLLER_CPU] = held.milli_cpus;
}
