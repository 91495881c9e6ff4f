/* The vocabulary of the built-in filter's table, which is in table.h. */
#pragma once

#include "base/macros.h"

#include <stdint.h>

/* A filter is a set of these. They apply in this order, until one of them decides the call. */
enum rule_group {
    RULES_SHORTCUT, /* has no rows: it is the allowlist's answer for the calls that no other group names */
    RULES_NO_LISTENER,
    RULES_BASE,
    RULES_SET_ID_MODES,
    RULES_NO_PROCESSES,
    RULES_FILE_METADATA,
    RULES_FILE_WRITES,
    RULES_FILE_READS,
    RULES_CHDIR,
    RULES_FILE_SERVER,
    /* The rest are for a program that shares the host's namespaces, up to RULES_STAY_DUMPABLE.
     */
    RULES_NO_LISTEN,
    RULES_TCP_MEDIATED,
    RULES_UDP_MEDIATED,
    RULES_TCP_DENIED,
    RULES_TCP_ONLY,
    RULES_UNIX_MEDIATED,
    RULES_UNIX_CONNECTED_ONLY,
    RULES_NO_CONNECT,
    RULES_SIGNALS,
    RULES_EXEC_SIGNALS,
    RULES_HOST_NAMESPACES,
    RULES_HOST_IPC,
    RULES_CREDENTIALS,
    RULES_OPENS,
    RULES_LOOKUPS,
    RULES_EXECVE,
    RULES_STAY_DUMPABLE,
    RULES_LEARN,
    RULES_LEARN_SOCKETS,
    RULES_ALLOWLIST,
    RULE_GROUP_COUNT,
};

#define RULE_GROUP(group) (1U << (group))

enum rule_action {
    RULE_PASS,  /* on to the next group; past the last, the call is allowed */
    RULE_ERRNO, /* the kernel returns the errno `value` */
    /* The rest notify the file mediator, which forwards these to the supervisor. */
    RULE_REFUSE, /* it answers EPERM, and records the enum refusal_cause `value` */
    RULE_SOCKET,
    RULE_UDP_SOCKET,
    RULE_SEND_TO,
    RULE_V6_ONLY,
    RULE_BIND,
    RULE_LISTEN,
    RULE_CONNECT,
    RULE_CHECK_PROCESS,    /* argument `value` is the id of a process or a thread */
    RULE_CHECK_RECIPIENTS, /* argument `value` is as kill(2)'s first */
    RULE_TERMINAL_PEER,
    /* And handles these itself. */
    RULE_FILE,
    RULE_EXEC,
    RULE_REDIRECT,      /* if it names a redirected path, or a file of the program's in /proc */
    RULE_NOTE,          /* for --learn; it then continues */
    RULE_FINISH_DRAFTS, /* it then continues */
    RULE_RESTRICT,
    RULE_LOCKS_LIMIT,
    RULE_SIGNAL,
    RULE_CREDENTIALS, /* it may change the caller's groups or capabilities */
    RULE_SET_IDS,
    RULE_ACTION_COUNT,
};

#define REFUSAL_CAUSES(X)                                                                                    \
    X(CAUSE_UNLISTED, "it is not on the built-in system call list", DOMAIN_SYSCALL)                          \
    X(CAUSE_NAMESPACE,                                                                                       \
      "a program cannot create namespaces inside aasm; turn off its own sandbox (for Chromium, "             \
      "--no-sandbox), since aasm confines it already",                                                       \
      DOMAIN_SYSCALL)                                                                                        \
    X(CAUSE_PROCESS, "the policy denies new processes (capability terminal_exec or agent_spawn)",            \
      DOMAIN_PROCESS)                                                                                        \
    X(CAUSE_SET_ID, "set-user-id and set-group-id bits cannot be set on a file inside aasm", DOMAIN_SYSCALL) \
    X(CAUSE_HOST_IPC, "with no IPC namespace, System V IPC and message queues would be the host's",          \
      DOMAIN_IPC)                                                                                            \
    X(CAUSE_UDP,                                                                                             \
      "with no network namespace, UDP would reach the host's services, so a socket cannot send or choose "   \
      "its port; the aasm-ns backend has UDP on loopback",                                                   \
      DOMAIN_SYSCALL)                                                                                        \
    X(CAUSE_TERMINAL, "faking terminal input and changing the line discipline are never allowed",            \
      DOMAIN_SYSCALL)
enum refusal_cause { REFUSAL_CAUSES(AS_ENUM) };

enum { MAX_ARGUMENT_TESTS = 3 };

/* Holds if `args[index] & mask` is `value`. Only an argument's lower half is tested: every tested one is an
 * int to the kernel. */
struct argument_test {
    uint32_t index, mask, value;
};

/* A row of the table, for one call of this architecture. */
struct call_rule {
    int call;
    enum rule_group group;
    enum rule_action action;
    unsigned value;
    struct argument_test tests[MAX_ARGUMENT_TESTS]; /* all have to hold; unused ones are zeroed */
};
