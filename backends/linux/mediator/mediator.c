#include "backends/linux/mediator/mediator.h"

#include "backends/linux/mediator/processes.h"
#include "backends/linux/mediator/sockets.h"
#include "backends/linux/mediator/udp.h"
#include "backends/linux/seccomp/built_in.h"
#include "backends/linux/seccomp/credentials.h"
#include "backends/linux/seccomp/policy_filter.h"
#include "base/fd.h"

#include <fcntl.h>
#include <sys/syscall.h>

#define AS_REFUSAL(id, text, domain) [id] = {text, domain},
static const struct {
    const char *cause;
    enum domain domain;
} refusals[] = {REFUSAL_CAUSES(AS_REFUSAL)};

static void refuse(const struct mediator *mediator, const struct notif *notif, enum refusal_cause cause) {
    const struct denial denial = {"seccomp", refusals[cause].domain, syscall_name(notif->request.data.nr),
                                  .cause = refusals[cause].cause};
    notif_answer(notif, EPERM);
    event_emit(mediator->sink, (struct run_event){EVENT_DENIED, .denial = denial});
}

/* TIOCGPTPEER. No Landlock rule could grant the program's new terminals without the user's others. While its
 * master is open, a pty's number is not reused, so reading the number again shows that this is
 * the caller's. */
static void open_terminal_peer(const struct notif *notif) {
    int flags = notif_int(notif, 2);
    long number = notif_fdinfo_field(notif, notif_int(notif, 0), "tty-index:", 10);
    SCOPED_FD peer =
        open(text_format("/dev/pts/%ld", number), (flags & (O_ACCMODE | O_NONBLOCK)) | O_NOCTTY | O_CLOEXEC);
    if (peer >= 0 && notif_fdinfo_field(notif, notif_int(notif, 0), "tty-index:", 10) == number)
        notif_answer_with(notif, peer, flags & O_CLOEXEC);
    else
        notif_answer(notif, EIO);
}

/* Programs connect a UDP socket only to learn their own address, so that is not recorded. */
static void answer_udp(const struct mediator *mediator, const struct call_rule *rule,
                       const struct notif *notif) {
    if (rule->action == RULE_CONNECT)
        notif_answer(notif, ENETUNREACH);
    else if (rule->action == RULE_V6_ONLY || (rule->action == RULE_BIND && udp_binds_any_port(notif)))
        notif_answer(notif, 0);
    else
        refuse(mediator, notif, CAUSE_UDP);
}

static void dispatch(const struct mediator *mediator, const struct call_rule *rule,
                     const struct notif *notif) {
    bool may_be_udp = rule->action == RULE_BIND || rule->action == RULE_CONNECT ||
                      rule->action == RULE_SEND_TO || rule->action == RULE_V6_ONLY;
    if (may_be_udp && udp_is_subject(notif)) {
        answer_udp(mediator, rule, notif);
        return;
    }
    switch (rule->action) {
    case RULE_REFUSE: refuse(mediator, notif, rule->value); return;
    case RULE_SOCKET: sockets_create(mediator->sockets, notif); return;
    case RULE_UDP_SOCKET: udp_create(notif); return;
    case RULE_V6_ONLY:
    case RULE_SEND_TO: notif_continue(notif); return;
    case RULE_BIND: sockets_bind(mediator->sockets, notif); return;
    case RULE_LISTEN: sockets_listen(mediator->sockets, notif); return;
    case RULE_CONNECT: sockets_connect(mediator->sockets, notif); return;
    case RULE_CHECK_PROCESS:
        processes_check_one(mediator->init, notif, notif_int(notif, (int)rule->value));
        return;
    case RULE_CHECK_RECIPIENTS:
        processes_check_recipients(mediator->init, notif, notif_int(notif, (int)rule->value));
        return;
    case RULE_TERMINAL_PEER: open_terminal_peer(notif); return;
    case RULE_FILE: refuse(mediator, notif, CAUSE_SET_ID); return;
    case RULE_EXEC:
    case RULE_REDIRECT:
    case RULE_NOTE:
    case RULE_FINISH_DRAFTS:
    case RULE_RESTRICT:
    case RULE_LOCKS_LIMIT:
    case RULE_SIGNAL:
    case RULE_CREDENTIALS:
    case RULE_SET_IDS:
    case RULE_PASS:
    case RULE_ERRNO:
    case RULE_ACTION_COUNT: break;
    }
    /* The kernel or the file mediator answers those, so none should come. */
    refuse(mediator, notif, CAUSE_UNLISTED);
}

/* For this thread alone, and for those that it starts; the C library would change them all. */
static bool act_as(uid_t uid, gid_t gid) {
    return syscall(SYS_setresgid, -1, gid, -1) == 0 && syscall(SYS_setresuid, -1, uid, -1) == 0;
}

/* Under --user, since a server would otherwise take the program for root. */
static void dispatch_as_program(const struct mediator *mediator, const struct call_rule *rule,
                                const struct notif *notif) {
    gid_t own = getegid();
    if (syscall(SYS_setgroups, 0, NULL) == 0 && act_as(mediator->account.uid, mediator->account.gid))
        dispatch(mediator, rule, notif);
    else
        notif_answer(notif, EPERM);
    if (syscall(SYS_setresuid, -1, 0, -1) < 0 || !act_as(0, own)) _exit(STATUS_REFUSED);
}

/* Where the program can change its user. Reading the caller's memory takes its permitted capabilities, of
 * which only one gives more access to a socket. */
static void dispatch_as_caller(const struct mediator *mediator, const struct call_rule *rule,
                               const struct notif *notif) {
    struct credentials own, caller;
    if (!credentials_own(&own) || !credentials_read(notif_thread(notif), &caller) ||
        !notif_is_waiting(notif)) {
        notif_answer(notif, EPERM);
        return;
    }
    caller.effective |= caller.permitted & ~CAPABILITY_BIT(CAP_DAC_OVERRIDE);
    if (credentials_assume(&caller))
        dispatch(mediator, rule, notif);
    else
        notif_answer(notif, EPERM);
    credentials_restore(&own);
}

void mediator_handle(const struct mediator *mediator, uint32_t exec, const struct seccomp_notif *request) {
    if (exec > (mediator->exec_listeners ? MAX_EXECS : 0)) return;
    const struct notif notif = {exec ? mediator->exec_listeners[exec - 1] : mediator->listener, *request};
    const struct call_rule *rule = built_in_rule(mediator->rule_groups, &notif.request.data);
    if (!rule)
        refuse(mediator, &notif, CAUSE_UNLISTED);
    else if (mediator->account.switched && rule->action != RULE_REFUSE)
        dispatch_as_program(mediator, rule, &notif);
    else if (mediator->rule_groups & RULE_GROUP(RULES_CREDENTIALS) && rule->action != RULE_REFUSE)
        dispatch_as_caller(mediator, rule, &notif);
    else
        dispatch(mediator, rule, &notif);
}
