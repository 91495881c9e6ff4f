#include "backends/linux/mediator/dispatch.h"

#include "base/fd.h"
#include "base/os/descendants.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

/* An id is an argument itself, so the kernel acts on the one that was checked. */
static void permit_if(const struct notif *notif, bool in_tree, pid_t target) {
    if (in_tree)
        notif_continue(notif);
    else
        notif_answer(notif, target != -1 && kill(target, 0) < 0 && errno == ESRCH ? ESRCH : EPERM);
}

static void check_process(const struct mediator *mediator, const struct notif *notif, pid_t target) {
    permit_if(notif, target == notif_thread(notif) || descendants_include(mediator->init, target), target);
}

struct group_search {
    pid_t group;
    bool found;
};

static void look_for_group(pid_t pid, void *argument) {
    struct group_search *search = argument;
    search->found |= getpgid(pid) == search->group;
}

/* As kill(2) reads it. The tree has its sessions to itself, so a group with one process of the tree has no
 * other, except for init's. */
static void check_recipients(const struct mediator *mediator, const struct notif *notif, pid_t target) {
    if (target > 0) {
        check_process(mediator, notif, target);
        return;
    }
    struct group_search search = {.group = !target             ? getpgid(notif_thread(notif))
                                           : target == INT_MIN ? 0
                                                               : -target};
    if (search.group > 1 && search.group != mediator->init)
        descendants_each(mediator->init, look_for_group, &search);
    permit_if(notif, search.found, target);
}

/* No rule could grant the tree's new terminals without the user's others. While its far end is open, a pty's
 * number is not given out again, so the second look shows that this is the caller's. */
static void open_terminal_peer(const struct notif *notif) {
    char path[sizeof "/dev/pts/" + 20];
    int flags = notif_int(notif, 2);
    long number = notif_fdinfo_field(notif, notif_int(notif, 0), "tty-index:", 10);
    snprintf(path, sizeof path, "/dev/pts/%ld", number);
    SCOPED_FD peer = open(path, (flags & (O_ACCMODE | O_NONBLOCK)) | O_NOCTTY | O_CLOEXEC);
    if (peer >= 0 && notif_fdinfo_field(notif, notif_int(notif, 0), "tty-index:", 10) == number)
        notif_answer_with(notif, peer, flags & O_CLOEXEC);
    else
        notif_answer(notif, EIO);
}

static bool dispatch(struct mediator *mediator, const struct notif *notif) {
    switch (notif->request.data.nr) {
    case SYS_socket: sockets_create(&mediator->sockets, notif); break;
    case SYS_bind: sockets_bind(&mediator->sockets, notif); break;
    case SYS_listen: sockets_listen(&mediator->sockets, notif); break;
    case SYS_connect: sockets_connect(&mediator->sockets, notif); break;
    case SYS_kill: check_recipients(mediator, notif, notif_int(notif, 0)); break;
    case SYS_fcntl: check_recipients(mediator, notif, notif_int(notif, 2)); break;
    case SYS_tkill:
    case SYS_tgkill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_prlimit64:
    case SYS_sched_setaffinity:
    case SYS_sched_setparam:
    case SYS_sched_setscheduler:
    case SYS_sched_setattr: check_process(mediator, notif, notif_int(notif, 0)); break;
    case SYS_setpriority:
    case SYS_ioprio_set: check_process(mediator, notif, notif_int(notif, 1)); break;
    case SYS_ioctl:
        if ((unsigned)notif_int(notif, 1) != TIOCGPTPEER) return false;
        open_terminal_peer(notif);
        break;
    default: return false;
    }
    return true;
}

/* For this thread alone, and for those that it starts; the C library would change them all. */
static bool act_as(uid_t uid, gid_t gid) {
    return syscall(SYS_setresgid, -1, gid, -1) == 0 && syscall(SYS_setresuid, -1, uid, -1) == 0;
}

bool mediate(void *argument, int listener, const struct seccomp_notif *request) {
    struct mediator *mediator = argument;
    const struct account *account = &mediator->account;
    const struct notif notif = {listener, *request};
    if (!account->switched) return dispatch(mediator, &notif);
    /* Otherwise a server would take the tree for root. */
    gid_t own = getegid();
    bool answered = syscall(SYS_setgroups, 0, NULL) == 0 && act_as(account->uid, account->gid) &&
                    dispatch(mediator, &notif);
    if (syscall(SYS_setresuid, -1, 0, -1) < 0 || !act_as(0, own)) _exit(STATUS_REFUSED);
    return answered;
}
