#include "cgroup/subtree.h"

#include "base/fd.h"
#include "cgroup/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    PAUSE_MICROSECONDS = 2000,
    LOCK_TRIES = 15000,
    REMOVE_TRIES = 1000,
    MOVE_ROUNDS = 100,
    MAX_ENTRIES = 1 << 16
};

bool subtree_lock(int subtree, struct error *err) {
    for (int i = 0; flock(subtree, LOCK_EX | LOCK_NB) < 0; i++) {
        if (errno != EWOULDBLOCK) return error_set(err, errno, "lock it");
        if (i == LOCK_TRIES)
            return error_set(err, 0, "another process has held its lock for 30 s; lslocks names it");
        usleep(PAUSE_MICROSECONDS);
    }
    return true;
}

void subtree_unlock(int subtree) { flock(subtree, LOCK_UN); }

/* Processes fork while they are moved, so it goes on until none is left. */
static bool move_all(int subtree, const char *from, const char *to) {
    for (int round = 0; round < MOVE_ROUNDS; round++) {
        char list[GROUP_FILE_BYTES], *rest = list;
        if (!group_file_read(subtree, from, list)) return false;
        if (!*list) return true;
        /* What follows the last newline may have been cut short. 0 is a process of another PID namespace. */
        for (const char *pid; (pid = strsep(&rest, "\n")) && rest;) {
            errno = EPERM;
            if (text_equal(pid, "0") || (!group_file_write(subtree, to, pid) && errno != ESRCH)) return false;
        }
        /* One that is exiting stays listed, and cannot be moved. */
        if (round) usleep(PAUSE_MICROSECONDS);
    }
    errno = EBUSY;
    return false;
}

static bool change_controllers(int subtree, unsigned controllers, char sign) {
    struct buffer change = {0};
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++)
        if (controllers & controller_bit(controller))
            buffer_printf(&change, "%c%s ", sign, controller_tokens[controller]);
    return !controllers || group_file_write(subtree, "cgroup.subtree_control", change.data);
}

/* This cannot wait until enabling a controller fails. The kernel accepts `pids` and `cpu` in a group that has
 * processes by making it threaded, and its children can then hold no process. */
static bool move_processes_to_leaf(int subtree, struct error *err) {
    char list[GROUP_FILE_BYTES];
    bool is_kernels_root = faccessat(subtree, "cgroup.type", F_OK, 0) < 0;
    if (is_kernels_root || (group_file_read(subtree, "cgroup.procs", list) && !*list)) return true;
    return ((mkdirat(subtree, SUBTREE_LEAF, 0755) == 0 || errno == EEXIST) &&
            move_all(subtree, "cgroup.procs", SUBTREE_LEAF "/cgroup.procs")) ||
           error_set(err, errno, "move its processes to " SUBTREE_LEAF);
}

bool subtree_enable(int subtree, unsigned controllers, struct error *err) {
    unsigned missing = controllers & ~group_file_controllers(subtree, "cgroup.subtree_control");
    return !missing ||
           (move_processes_to_leaf(subtree, err) &&
            (change_controllers(subtree, missing, '+') || error_set(err, errno, "enable its controllers")));
}

bool subtree_remove(int subtree, const char *name) {
    for (int i = 0; unlinkat(subtree, name, AT_REMOVEDIR) < 0; i++) {
        if (errno != EBUSY || i == REMOVE_TRIES) return errno == ENOENT;
        if (!i && !group_file_write(subtree, text_format("%s/cgroup.kill", name), "1")) return false;
        usleep(PAUSE_MICROSECONDS);
    }
    return true;
}

static bool remove_if_abandoned(int subtree, const char *name) {
    SCOPED_FD group = openat(subtree, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return group >= 0 && flock(group, LOCK_EX | LOCK_NB) == 0 && subtree_remove(subtree, name);
}

/* A limit on a child group shows that another program now relies on the controllers. */
static bool has_limit(int subtree, const char *name) {
    uint64_t limit = 0;
    for (const char *const *controller = controller_tokens; *controller; controller++)
        if (group_file_number(subtree, text_format("%s/%s.max", name, *controller), NULL, &limit))
            return true;
    return false;
}

/* While the group held processes it could enable no controller, so we enabled all that it has now. */
static bool undo_leaf(int subtree) {
    return change_controllers(subtree, group_file_controllers(subtree, "cgroup.subtree_control"), '-') &&
           move_all(subtree, SUBTREE_LEAF "/cgroup.procs", "cgroup.procs") &&
           unlinkat(subtree, SUBTREE_LEAF, AT_REMOVEDIR) == 0;
}

void subtree_tidy(int subtree) {
    strings names = {0};
    bool in_use = !directory_names(text_format("/proc/self/fd/%d", subtree), MAX_ENTRIES, &names);
    EACH (name, &names)
        in_use |= text_after(*name, SUBTREE_RUN_PREFIX) ? !remove_if_abandoned(subtree, *name)
                                                        : has_limit(subtree, *name);
    if (!in_use && strings_contain(&names, SUBTREE_LEAF)) undo_leaf(subtree);
}
