#include "backends/linux/mediator/processes.h"

#include "base/os/descendants.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

static void continue_if(const struct notif *notif, bool in_sandbox, pid_t target) {
    if (in_sandbox)
        notif_continue(notif);
    else
        notif_answer(notif, target != -1 && kill(target, 0) < 0 && errno == ESRCH ? ESRCH : EPERM);
}

void processes_check_one(pid_t init, const struct notif *notif, pid_t target) {
    continue_if(notif, target == notif_thread(notif) || descendants_include(init, target), target);
}

struct group_search {
    pid_t group;
    bool found;
};

static void look_for_group(pid_t pid, void *argument) {
    struct group_search *search = argument;
    search->found |= getpgid(pid) == search->group;
}

/* The sandbox has its sessions to itself. So a process group with one member in the sandbox has none outside,
 * except for init's own. */
void processes_check_recipients(pid_t init, const struct notif *notif, pid_t target) {
    struct group_search search = {0};
    if (target > 0) {
        processes_check_one(init, notif, target);
        return;
    }
    if (target != INT_MIN) search.group = target ? -target : getpgid(notif_thread(notif));
    if (search.group > 1 && search.group != init) descendants_each(init, look_for_group, &search);
    continue_if(notif, search.found, target);
}
