#include "backends/linux/mediator/listener.h"

#include "backends/linux/seccomp/filters.h"

#include <errno.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>

static struct refused_call classify(const struct seccomp_data *notif) {
    static const char *const forks[] = {"fork", "vfork", "clone", NULL};
    static const char *const mode_setters[] = {"chmod", "fchmod",  "fchmodat", "fchmodat2", "creat",
                                               "mknod", "mknodat", "open",     "openat",    NULL};
    const unsigned namespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                                CLONE_NEWUTS | CLONE_NEWCGROUP;
    const char *name = syscall_name(notif->nr);
    struct refused_call refused = {notif->nr, DOMAIN_SYSCALL, "it is not on the built-in system call list",
                                   1};
    if (text_equal(name, "unshare") || (text_equal(name, "clone") && notif->args[0] & namespaces)) {
        refused.cause = "a program cannot create namespaces inside aasm; turn off its own sandbox "
                        "(for Chromium, --no-sandbox), since aasm confines it already";
    } else if (words_find(forks, name) >= 0) {
        refused.domain = DOMAIN_PROCESS;
        refused.cause = "the policy denies new processes (capability terminal_exec or agent_spawn)";
    } else if (words_find(mode_setters, name) >= 0) {
        refused.cause = "set-user-id and set-group-id bits cannot be set inside aasm";
    } else if (text_after(name, "shm") || text_after(name, "sem") || text_after(name, "msg") ||
               text_after(name, "mq_")) {
        refused.domain = DOMAIN_IPC;
        refused.cause = "with no IPC namespace, System V IPC and message queues would be the host's";
    } else if (text_equal(name, "ioctl")) {
        refused.cause = "faking terminal input and changing the line discipline are never allowed";
    }
    return refused;
}

void listener_answer(struct listener *listener) {
    struct seccomp_notif request = {0};
    /* It fails if the caller has died or been interrupted, and then there is nothing to answer. */
    if (ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0) return;
    if (listener->mediate && listener->mediate(listener->mediator, listener->fd, &request)) return;
    ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = request.id, .error = -EPERM});
    struct refused_call refused = classify(&request.data);
    EACH (seen, &listener->refused)
        if (seen->number == refused.number && seen->cause == refused.cause) {
            seen->count++;
            return;
        }
    PUSH(&listener->refused, refused);
}

void listener_evidence(const struct listener *listener, struct evidence *out) {
    EACH (notif, &listener->refused) {
        const char *times = notif->count > 1 ? text_format(" %lu times", notif->count) : "";
        const char *detail =
            text_format("refused %s%s: %s", syscall_name(notif->number), times, notif->cause);
        PUSH(&out->records, (struct record){EVIDENCE_DECISION, notif->domain, CLAIM_DENIED, detail, NULL});
    }
}
