#include "backends/linux/seccomp/no_namespaces.h"

#include "base/os/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum { MAX_TESTS = 3, SOCKET_TYPE_MASK = 0xf, IOPRIO_OF_PROCESS = 1 };

#define ALLOW SECCOMP_RET_ALLOW
#define MEDIATE SECCOMP_RET_USER_NOTIF
#define ANSWER(errnum) (SECCOMP_RET_ERRNO | (errnum))

/* Of an argument's lower half, which is all that the kernel heeds of any that is tested here. */
struct test {
    uint32_t argument, mask, value;
};

#define IS(argument, value) ((struct test){argument, ~0U, value})
#define HAS(argument, bits) ((struct test){argument, bits, bits})
#define OF_TYPE(type) ((struct test){1, SOCKET_TYPE_MASK, type})

typedef VEC(struct sock_filter) program;

static void emit(program *out, uint16_t code, uint32_t value, size_t skip_if_not) {
    PUSH(out, (struct sock_filter){code, 0, (uint8_t)skip_if_not, value});
}

static void load_call(program *out) {
    emit(out, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
}

/* The first rule that matches decides. `tests` ends at one with no mask. The call's number is loaded before
 * and after. */
static void add_rule(program *out, int call, uint32_t action, const struct test tests[MAX_TESTS + 1]) {
    size_t rest = 1;
    for (const struct test *test = tests; test->mask; test++) rest += test->mask == ~0U ? 2 : 3;
    emit(out, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)call, rest + (tests->mask != 0));
    for (const struct test *test = tests; test->mask; test++) {
        rest -= test->mask == ~0U ? 2 : 3;
        emit(out, BPF_LD | BPF_W | BPF_ABS,
             (uint32_t)(offsetof(struct seccomp_data, args) + test->argument * sizeof(uint64_t)), 0);
        if (test->mask != ~0U) emit(out, BPF_ALU | BPF_AND | BPF_K, test->mask, 0);
        emit(out, BPF_JMP | BPF_JEQ | BPF_K, test->value, rest);
    }
    emit(out, BPF_RET | BPF_K, action, 0);
    if (tests->mask) load_call(out);
}

#define RULE(out, call, action, ...)                                                                         \
    add_rule(out, call, action, (const struct test[MAX_TESTS + 1]){__VA_ARGS__})
#define ALWAYS ((struct test){0})

/* Landlock's rules for TCP see neither Multipath TCP nor a connection that sendto opens. */
static void guard_ip(program *out, bool mediated, bool untied) {
    static const uint32_t families[] = {AF_INET, AF_INET6};
    uint32_t tcp = mediated ? MEDIATE : untied ? ALLOW : ANSWER(EACCES);
    for (size_t i = 0; i < COUNT(families); i++) {
        RULE(out, SYS_socket, tcp, IS(0, families[i]), OF_TYPE(SOCK_STREAM), IS(2, 0));
        RULE(out, SYS_socket, tcp, IS(0, families[i]), OF_TYPE(SOCK_STREAM), IS(2, IPPROTO_TCP));
        RULE(out, SYS_socket, ANSWER(EPROTONOSUPPORT), IS(0, families[i]));
    }
    RULE(out, SYS_sendto, ANSWER(EOPNOTSUPP), HAS(3, MSG_FASTOPEN));
    RULE(out, SYS_sendmsg, ANSWER(EOPNOTSUPP), HAS(2, MSG_FASTOPEN));
    RULE(out, SYS_sendmmsg, ANSWER(EOPNOTSUPP), HAS(3, MSG_FASTOPEN));
    /* On a socket that was never bound, it takes a port on every interface, which no rule of Landlock's sees.
     */
    if (untied) RULE(out, SYS_listen, ANSWER(EACCES), ALWAYS);
    if (!mediated) return;
    RULE(out, SYS_connect, MEDIATE, ALWAYS);
    RULE(out, SYS_bind, MEDIATE, ALWAYS);
    RULE(out, SYS_listen, MEDIATE, ALWAYS);
}

/* A datagram names its destination in memory, where no filter can see it. */
static void guard_unix(program *out, bool mediated) {
    static const uint32_t connected[] = {SOCK_STREAM, SOCK_SEQPACKET};
    for (size_t i = 0; i < COUNT(connected); i++) {
        RULE(out, SYS_socket, mediated ? MEDIATE : ALLOW, IS(0, AF_UNIX), OF_TYPE(connected[i]));
        RULE(out, SYS_socketpair, ALLOW, OF_TYPE(connected[i]));
    }
    RULE(out, SYS_socket, ANSWER(EPROTONOSUPPORT), IS(0, AF_UNIX));
    RULE(out, SYS_socketpair, ANSWER(EPROTONOSUPPORT), ALWAYS);
    if (!mediated) RULE(out, SYS_connect, ANSWER(EACCES), ALWAYS);
}

/* Where the target is named in memory or by a descriptor, it could be swapped after it was checked. */
static void guard_signals(program *out) {
    static const int senders[] = {SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo,
                                  SYS_rt_tgsigqueueinfo};
    for (size_t i = 0; i < COUNT(senders); i++) RULE(out, senders[i], MEDIATE, ALWAYS);
    RULE(out, SYS_fcntl, MEDIATE, IS(1, F_SETOWN));
    RULE(out, SYS_fcntl, ANSWER(EPERM), IS(1, F_SETOWN_EX));
    RULE(out, SYS_ioctl, ANSWER(EPERM), IS(1, FIOSETOWN));
    RULE(out, SYS_ioctl, ANSWER(EPERM), IS(1, SIOCSPGRP));
    RULE(out, SYS_pidfd_send_signal, ANSWER(ENOSYS), ALWAYS);
}

/* No version of Landlock keeps these to the tree, and a lowered limit can kill. */
static void guard_other_processes(program *out) {
    static const int setters[] = {SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setparam,
                                  SYS_sched_setscheduler, SYS_sched_setattr};
    for (size_t i = 0; i < COUNT(setters); i++) {
        RULE(out, setters[i], ALLOW, IS(0, 0));
        RULE(out, setters[i], MEDIATE, ALWAYS);
    }
    RULE(out, SYS_setpriority, ALLOW, IS(0, PRIO_PROCESS), IS(1, 0));
    RULE(out, SYS_setpriority, MEDIATE, IS(0, PRIO_PROCESS));
    RULE(out, SYS_setpriority, ANSWER(EPERM), ALWAYS);
    RULE(out, SYS_ioprio_set, ALLOW, IS(0, IOPRIO_OF_PROCESS), IS(1, 0));
    RULE(out, SYS_ioprio_set, MEDIATE, IS(0, IOPRIO_OF_PROCESS));
    RULE(out, SYS_ioprio_set, ANSWER(EPERM), ALWAYS);
}

/* The listener refuses these, and keeps a record. */
static void guard_shared_ipc(program *out) {
    static const int calls[] = {SYS_shmget,     SYS_shmat,   SYS_shmctl,   SYS_semget, SYS_semop,
                                SYS_semtimedop, SYS_semctl,  SYS_msgget,   SYS_msgsnd, SYS_msgrcv,
                                SYS_msgctl,     SYS_mq_open, SYS_mq_unlink};
    for (size_t i = 0; i < COUNT(calls); i++) RULE(out, calls[i], SECCOMP_RET_USER_NOTIF, ALWAYS);
}

struct bytes native_filter(struct bytes built_in, struct filter_needs needs) {
    const struct sock_filter *first = built_in.data;
    size_t length = built_in.length / sizeof *first;
    program out = {0};
    for (size_t i = 0; i < length; i++)
        if (first[i].code == (BPF_RET | BPF_K) && first[i].k == ALLOW)
            emit(&out, BPF_JMP | BPF_JA, (uint32_t)(length - i - 1), 0);
        else
            PUSH(&out, first[i]);
    load_call(&out);
    if (!needs.shares_network) guard_ip(&out, needs.mediated, needs.untied);
    if (!needs.shares_network && !needs.wrapped && needs.landlock_abi < ABI_RESOLVE_UNIX)
        guard_unix(&out, needs.mediated);
    if (needs.mediated && needs.landlock_abi < ABI_SCOPES) guard_signals(&out);
    guard_other_processes(&out);
    guard_shared_ipc(&out);
    /* The supervisor could no longer read the address that such a process connects to. */
    if (needs.mediated) RULE(&out, SYS_prctl, ANSWER(0), IS(0, PR_SET_DUMPABLE), IS(1, 0));
    RULE(&out, SYS_ioctl, MEDIATE, IS(1, TIOCGPTPEER));
    emit(&out, BPF_RET | BPF_K, ALLOW, 0);
    return (struct bytes){out.items, out.count * sizeof *out.items};
}
