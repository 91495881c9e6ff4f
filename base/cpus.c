#include "base/cpus.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>

/* The kernel remembers a mask that was asked for, and a cpuset that grows later would not widen it. So every
 * CPU is asked for, unless that gives more than before. */
static bool give_back(pid_t child, const cpu_set_t *before) {
    cpu_set_t now;
    memset(&now, 0xff, sizeof now);
    return sched_setaffinity(child, sizeof now, &now) == 0 &&
           sched_getaffinity(child, sizeof now, &now) == 0 &&
           (CPU_EQUAL(&now, before) || sched_setaffinity(child, sizeof *before, before) == 0);
}

bool cpus_set_apart(pid_t child, struct error *err) {
    cpu_set_t before;
    int here = sched_getcpu();
    /* An outer sandbox may punish these calls, or record them as the program's. */
    if (here < 0 || prctl(PR_GET_SECCOMP, 0, 0, 0, 0) != 0 ||
        sched_getaffinity(child, sizeof before, &before) < 0)
        return true;
    cpu_set_t others = before;
    CPU_CLR((size_t)here, &others);
    return sched_setaffinity(child, sizeof others, &others) < 0 || give_back(child, &before) ||
           error_set(err, errno, "give a process its CPUs back");
}
