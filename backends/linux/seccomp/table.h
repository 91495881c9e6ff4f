/* The built-in filter. generate.c compiles this one table into both the kernel's filter and the supervisor's
 * dispatch.
 *
 * Within a group, the first row that matches a call decides. A call that matches none goes on to the next
 * group. */
#pragma once

#include "backends/linux/seccomp/lists.h"
#include "backends/linux/seccomp/rule.h"
#include "shim/redirect.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

struct table_row {
    const char *calls; /* names, of which one that this architecture lacks is passed over */
    enum rule_group group;
    enum rule_action action;
    unsigned value;
    struct argument_test tests[MAX_ARGUMENT_TESTS];
};

enum { SOCKET_TYPE_MASK = 0xf, IOPRIO_WHO_PROCESS = 1, OPEN_TMPFILE_BIT = O_TMPFILE & ~O_DIRECTORY };

/* clang-format off */
#define IS(index, value) {index, ~0U, value}
#define HAS(index, bits) {index, bits, bits}
#define LACKS(index, bits) {index, bits, 0}
#define OF_TYPE(type) {1, SOCKET_TYPE_MASK, type}
#define ALWAYS {0}
#define ROW(group, calls, action, value, ...) {calls, group, action, value, {__VA_ARGS__}}

#define NAMESPACE_ROW(calls, flag) ROW(RULES_BASE, calls, RULE_REFUSE, CAUSE_NAMESPACE, HAS(0, flag))
/* Without O_CREAT or O_TMPFILE, open's mode argument is whatever the register held. The file mediator lets
 * chmod set these bits on a directory. */
#define SET_ID_ROWS(bit) \
    ROW(RULES_BASE, "creat mknod", RULE_REFUSE, CAUSE_SET_ID, HAS(1, bit)), \
    ROW(RULES_BASE, "mknodat", RULE_REFUSE, CAUSE_SET_ID, HAS(2, bit)), \
    ROW(RULES_SET_ID_MODES, "chmod fchmod", RULE_FILE, 0, HAS(1, bit)), \
    ROW(RULES_SET_ID_MODES, "fchmodat fchmodat2", RULE_FILE, 0, HAS(2, bit)), \
    ROW(RULES_BASE, "open", RULE_REFUSE, CAUSE_SET_ID, HAS(1, O_CREAT), HAS(2, bit)), \
    ROW(RULES_BASE, "open", RULE_REFUSE, CAUSE_SET_ID, HAS(1, OPEN_TMPFILE_BIT), HAS(2, bit)), \
    ROW(RULES_BASE, "openat", RULE_REFUSE, CAUSE_SET_ID, HAS(2, O_CREAT), HAS(3, bit)), \
    ROW(RULES_BASE, "openat", RULE_REFUSE, CAUSE_SET_ID, HAS(2, OPEN_TMPFILE_BIT), HAS(3, bit))
#define TCP_SOCKET_ROWS(group, action, value) \
    ROW(group, "socket", action, value, IS(0, AF_INET), OF_TYPE(SOCK_STREAM), IS(2, 0)), \
    ROW(group, "socket", action, value, IS(0, AF_INET), OF_TYPE(SOCK_STREAM), IS(2, IPPROTO_TCP)), \
    ROW(group, "socket", action, value, IS(0, AF_INET6), OF_TYPE(SOCK_STREAM), IS(2, 0)), \
    ROW(group, "socket", action, value, IS(0, AF_INET6), OF_TYPE(SOCK_STREAM), IS(2, IPPROTO_TCP))
#define UDP_SOCKET_ROWS(family) \
    ROW(RULES_UDP_MEDIATED, "socket", RULE_UDP_SOCKET, 0, IS(0, family), OF_TYPE(SOCK_DGRAM), IS(2, 0)), \
    ROW(RULES_UDP_MEDIATED, "socket", RULE_UDP_SOCKET, 0, IS(0, family), OF_TYPE(SOCK_DGRAM), IS(2, IPPROTO_UDP))
#define JOIN_ROW(level, option) ROW(RULES_UDP_MEDIATED, "setsockopt", RULE_ERRNO, ENODEV, IS(1, level), IS(2, option))
#define CONNECTED_UNIX_ROWS(group, calls, action) \
    ROW(group, calls, action, 0, IS(0, AF_UNIX), OF_TYPE(SOCK_STREAM)), \
    ROW(group, calls, action, 0, IS(0, AF_UNIX), OF_TYPE(SOCK_SEQPACKET))
#define OPEN_ROWS(group, mask, value) \
    ROW(group, "open", RULE_FILE, 0, {1, (mask) | O_PATH, value}), \
    ROW(group, "openat", RULE_FILE, 0, {2, (mask) | O_PATH, value})
#define PROCESS_SETTERS "prlimit64 sched_setaffinity sched_setparam sched_setscheduler sched_setattr"

static const struct table_row table[] = {
    /* gVisor goes on without a listener of its own only if the kernel seems to have no such flag. */
    ROW(RULES_NO_LISTENER, "seccomp", RULE_ERRNO, EINVAL, IS(0, SECCOMP_SET_MODE_FILTER), HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)),

    NAMESPACE_ROW("clone unshare", CLONE_NEWUSER),
    NAMESPACE_ROW("clone unshare", CLONE_NEWNS),
    NAMESPACE_ROW("clone unshare", CLONE_NEWPID),
    NAMESPACE_ROW("clone unshare", CLONE_NEWNET),
    NAMESPACE_ROW("clone unshare", CLONE_NEWIPC),
    NAMESPACE_ROW("clone unshare", CLONE_NEWUTS),
    NAMESPACE_ROW("clone unshare", CLONE_NEWCGROUP),
    NAMESPACE_ROW("unshare", CLONE_NEWTIME),
    SET_ID_ROWS(S_ISUID),
    SET_ID_ROWS(S_ISGID),
    ROW(RULES_BASE, "ioctl", RULE_REFUSE, CAUSE_TERMINAL, IS(1, TIOCSTI)),
    ROW(RULES_BASE, "ioctl", RULE_REFUSE, CAUSE_TERMINAL, IS(1, TIOCLINUX)),
    ROW(RULES_BASE, "ioctl", RULE_REFUSE, CAUSE_TERMINAL, IS(1, TIOCSETD)),
    /* The kernel answers so while init has the listener. Were that closed, a program's own would get our calls. */
    ROW(RULES_BASE, "seccomp", RULE_ERRNO, EBUSY, IS(0, SECCOMP_SET_MODE_FILTER), HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)),
    /* Other families are answered as by a kernel that lacks them, since programs probe for one and move on. */
    ROW(RULES_BASE, "socket socketpair", RULE_PASS, 0, IS(0, AF_UNIX)),
    ROW(RULES_BASE, "socket", RULE_PASS, 0, IS(0, AF_INET)),
    ROW(RULES_BASE, "socket", RULE_PASS, 0, IS(0, AF_INET6)),
    ROW(RULES_BASE, "socket", RULE_PASS, 0, IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE)),
    ROW(RULES_BASE, "socket", RULE_ERRNO, EPROTONOSUPPORT, IS(0, AF_NETLINK)),
    ROW(RULES_BASE, "socket socketpair", RULE_ERRNO, EAFNOSUPPORT, ALWAYS),

    ROW(RULES_NO_PROCESSES, "fork vfork", RULE_REFUSE, CAUSE_PROCESS, ALWAYS),
    ROW(RULES_NO_PROCESSES, "clone", RULE_REFUSE, CAUSE_PROCESS, LACKS(0, CLONE_THREAD)),

    ROW(RULES_FILE_METADATA, "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat "
                             "utimensat setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr truncate",
        RULE_FILE, 0, ALWAYS),
    /* Landlock before ABI 3 lets these truncate a file that may not be written. */
    OPEN_ROWS(RULES_FILE_METADATA, O_ACCMODE | O_TRUNC, O_TRUNC),
    OPEN_ROWS(RULES_FILE_METADATA, O_ACCMODE | O_TRUNC, O_ACCMODE | O_TRUNC),
    ROW(RULES_FILE_METADATA, "landlock_restrict_self", RULE_RESTRICT, 0, ALWAYS),
    ROW(RULES_FILE_METADATA, "setrlimit", RULE_LOCKS_LIMIT, 0, IS(0, RLIMIT_LOCKS)),
    ROW(RULES_FILE_METADATA, "prlimit64", RULE_LOCKS_LIMIT, 0, IS(1, RLIMIT_LOCKS)),

    OPEN_ROWS(RULES_FILE_WRITES, O_WRONLY, O_WRONLY),
    OPEN_ROWS(RULES_FILE_WRITES, O_RDWR, O_RDWR),
    OPEN_ROWS(RULES_FILE_WRITES, O_CREAT, O_CREAT),
    ROW(RULES_FILE_WRITES, "creat mkdir mkdirat mknod mknodat symlink symlinkat link linkat unlink unlinkat rmdir "
                           "rename renameat renameat2", RULE_FILE, 0, ALWAYS),

    OPEN_ROWS(RULES_FILE_READS, 0, 0),
    ROW(RULES_FILE_READS, "execve execveat", RULE_EXEC, 0, ALWAYS),

    ROW(RULES_CHDIR, "chdir", RULE_FILE, 0, ALWAYS),

    ROW(RULES_FILE_SERVER, "openat", RULE_FINISH_DRAFTS, 0, LACKS(2, O_PATH)),
    ROW(RULES_FILE_SERVER, "newfstatat", RULE_FINISH_DRAFTS, 0, LACKS(3, AT_EMPTY_PATH)),
    ROW(RULES_FILE_SERVER, "statx", RULE_FINISH_DRAFTS, 0, ALWAYS),

    /* On a socket that was never bound, listen takes a port on every interface, and Landlock does not see it. */
    ROW(RULES_NO_LISTEN, "listen", RULE_ERRNO, EACCES, ALWAYS),

    TCP_SOCKET_ROWS(RULES_TCP_MEDIATED, RULE_SOCKET, 0),
    ROW(RULES_TCP_MEDIATED, "connect", RULE_CONNECT, 0, ALWAYS),
    ROW(RULES_TCP_MEDIATED, "bind", RULE_BIND, 0, ALWAYS),
    ROW(RULES_TCP_MEDIATED, "listen", RULE_LISTEN, 0, ALWAYS),

    UDP_SOCKET_ROWS(AF_INET),
    UDP_SOCKET_ROWS(AF_INET6),
    /* Only to say why it fails. The kernel refuses every other way to send too. */
    ROW(RULES_UDP_MEDIATED, "sendto", RULE_SEND_TO, 0, LACKS(3, MSG_FASTOPEN), IS(5, sizeof(struct sockaddr_in))),
    ROW(RULES_UDP_MEDIATED, "sendto", RULE_SEND_TO, 0, LACKS(3, MSG_FASTOPEN), IS(5, sizeof(struct sockaddr_in6))),
    /* Java sets it, and the kernel refuses that once a socket is bound. */
    ROW(RULES_UDP_MEDIATED, "setsockopt", RULE_V6_ONLY, 0, IS(1, IPPROTO_IPV6), IS(2, IPV6_V6ONLY)),
    /* The kernel would announce the group's address on any interface. */
    JOIN_ROW(IPPROTO_IP, IP_ADD_MEMBERSHIP),
    JOIN_ROW(IPPROTO_IP, IP_ADD_SOURCE_MEMBERSHIP),
    JOIN_ROW(IPPROTO_IP, MCAST_JOIN_GROUP),
    JOIN_ROW(IPPROTO_IP, MCAST_JOIN_SOURCE_GROUP),
    JOIN_ROW(IPPROTO_IPV6, IPV6_ADD_MEMBERSHIP),
    JOIN_ROW(IPPROTO_IPV6, MCAST_JOIN_GROUP),
    JOIN_ROW(IPPROTO_IPV6, MCAST_JOIN_SOURCE_GROUP),

    TCP_SOCKET_ROWS(RULES_TCP_DENIED, RULE_ERRNO, EACCES),

    /* Landlock's rules for TCP see neither Multipath TCP nor a connection that TCP Fast Open makes. */
    TCP_SOCKET_ROWS(RULES_TCP_ONLY, RULE_PASS, 0),
    ROW(RULES_TCP_ONLY, "socket", RULE_ERRNO, EPROTONOSUPPORT, IS(0, AF_INET)),
    ROW(RULES_TCP_ONLY, "socket", RULE_ERRNO, EPROTONOSUPPORT, IS(0, AF_INET6)),
    ROW(RULES_TCP_ONLY, "sendto sendmmsg", RULE_ERRNO, EOPNOTSUPP, HAS(3, MSG_FASTOPEN)),
    ROW(RULES_TCP_ONLY, "sendmsg", RULE_ERRNO, EOPNOTSUPP, HAS(2, MSG_FASTOPEN)),

    CONNECTED_UNIX_ROWS(RULES_UNIX_MEDIATED, "socket", RULE_SOCKET),

    /* A datagram names its destination in memory, where no filter can see it. */
    CONNECTED_UNIX_ROWS(RULES_UNIX_CONNECTED_ONLY, "socket socketpair", RULE_PASS),
    ROW(RULES_UNIX_CONNECTED_ONLY, "socket socketpair", RULE_ERRNO, EPROTONOSUPPORT, IS(0, AF_UNIX)),

    ROW(RULES_NO_CONNECT, "connect", RULE_ERRNO, EACCES, ALWAYS),

    /* A target that is named in memory or by a descriptor could be swapped after the check, so those forms fail. */
    ROW(RULES_SIGNALS, "kill", RULE_CHECK_RECIPIENTS, 0, ALWAYS),
    ROW(RULES_SIGNALS, "tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", RULE_CHECK_PROCESS, 0, ALWAYS),
    ROW(RULES_SIGNALS, "fcntl", RULE_CHECK_RECIPIENTS, 2, IS(1, F_SETOWN)),
    ROW(RULES_SIGNALS, "fcntl", RULE_ERRNO, EPERM, IS(1, F_SETOWN_EX)),
    ROW(RULES_SIGNALS, "ioctl", RULE_ERRNO, EPERM, IS(1, FIOSETOWN)),
    ROW(RULES_SIGNALS, "ioctl", RULE_ERRNO, EPERM, IS(1, SIOCSPGRP)),
    ROW(RULES_SIGNALS, "pidfd_send_signal", RULE_ERRNO, ENOSYS, ALWAYS),

    /* Landlock's scope would also keep signals from passing between the run's program and that of an aasm exec. */
    ROW(RULES_EXEC_SIGNALS, "kill", RULE_PASS, 0, IS(0, 0)),
    ROW(RULES_EXEC_SIGNALS, "kill pidfd_send_signal", RULE_SIGNAL, 0, ALWAYS),

    /* No version of Landlock keeps these calls to the sandbox, and a lowered limit can kill a process. */
    ROW(RULES_HOST_NAMESPACES, PROCESS_SETTERS, RULE_PASS, 0, IS(0, 0)),
    ROW(RULES_HOST_NAMESPACES, PROCESS_SETTERS, RULE_CHECK_PROCESS, 0, ALWAYS),
    ROW(RULES_HOST_NAMESPACES, "setpriority", RULE_PASS, 0, IS(0, PRIO_PROCESS), IS(1, 0)),
    ROW(RULES_HOST_NAMESPACES, "setpriority", RULE_CHECK_PROCESS, 1, IS(0, PRIO_PROCESS)),
    ROW(RULES_HOST_NAMESPACES, "ioprio_set", RULE_PASS, 0, IS(0, IOPRIO_WHO_PROCESS), IS(1, 0)),
    ROW(RULES_HOST_NAMESPACES, "ioprio_set", RULE_CHECK_PROCESS, 1, IS(0, IOPRIO_WHO_PROCESS)),
    ROW(RULES_HOST_NAMESPACES, "setpriority ioprio_set", RULE_ERRNO, EPERM, ALWAYS),
    ROW(RULES_HOST_NAMESPACES, "ioctl", RULE_TERMINAL_PEER, 0, IS(1, TIOCGPTPEER)),

    ROW(RULES_HOST_IPC, "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl "
                        "mq_open mq_unlink", RULE_REFUSE, CAUSE_HOST_IPC, ALWAYS),

    /* Each is let through. The last three decide which capabilities an execve gives. */
    ROW(RULES_CREDENTIALS, "setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid", RULE_SET_IDS, 0, ALWAYS),
    ROW(RULES_CREDENTIALS, "setgroups capset", RULE_CREDENTIALS, 0, ALWAYS),
    ROW(RULES_CREDENTIALS, "prctl", RULE_CREDENTIALS, 0, IS(0, PR_CAPBSET_DROP)),
    ROW(RULES_CREDENTIALS, "prctl", RULE_CREDENTIALS, 0, IS(0, PR_SET_SECUREBITS)),
    ROW(RULES_CREDENTIALS, "prctl", RULE_CREDENTIALS, 0, IS(0, PR_CAP_AMBIENT)),

    ROW(RULES_OPENS, "open openat", RULE_REDIRECT, 0, ALWAYS),

    /* With AT_EMPTY_PATH they are fstat. */
    ROW(RULES_LOOKUPS, "newfstatat faccessat2", RULE_REDIRECT, 0, LACKS(3, AT_EMPTY_PATH)),
    ROW(RULES_LOOKUPS, "statx", RULE_REDIRECT, 0, LACKS(2, AT_EMPTY_PATH)),
    ROW(RULES_LOOKUPS, "readlinkat", RULE_PASS, 0, IS(0, (uint32_t)NOT_REDIRECTED)),
    ROW(RULES_LOOKUPS, "readlinkat faccessat", RULE_REDIRECT, 0, ALWAYS),
    ROW(RULES_LOOKUPS, "stat lstat access readlink statfs getxattr lgetxattr listxattr llistxattr getcwd chdir "
                       "execve execveat bind connect inotify_add_watch", RULE_REDIRECT, 0, ALWAYS),

    ROW(RULES_EXECVE, "execve", RULE_REDIRECT, 0, ALWAYS),

    /* The arguments of a non-dumpable process's calls could not be read. The call "succeeds". */
    ROW(RULES_STAY_DUMPABLE, "prctl", RULE_ERRNO, 0, IS(0, PR_SET_DUMPABLE), IS(1, 0)),

    ROW(RULES_LEARN, "newfstatat faccessat2", RULE_NOTE, 0, LACKS(3, AT_EMPTY_PATH)),
    ROW(RULES_LEARN, "statx", RULE_NOTE, 0, LACKS(2, AT_EMPTY_PATH)),
    ROW(RULES_LEARN, "readlinkat", RULE_PASS, 0, IS(0, (uint32_t)NOT_REDIRECTED)),
    /* A trapped connect can fail with EINTR, which programs take to mean that it is under way. So one that is
     * probably for TCP is trapped only in a run that is granted a socket, whose address could have that size. */
    ROW(RULES_LEARN, "connect", RULE_PASS, 0, IS(2, sizeof(struct sockaddr_in))),
    ROW(RULES_LEARN, "connect", RULE_PASS, 0, IS(2, sizeof(struct sockaddr_in6))),
    ROW(RULES_LEARN, "open openat creat execve execveat chdir stat lstat access faccessat readlink readlinkat statfs "
                     "getxattr lgetxattr listxattr llistxattr inotify_add_watch connect bind mkdir mkdirat mknod "
                     "mknodat symlink symlinkat link linkat unlink unlinkat rmdir rename renameat renameat2 truncate "
                     "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat "
                     "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", RULE_NOTE, 0, ALWAYS),
    ROW(RULES_LEARN_SOCKETS, "connect", RULE_NOTE, 0, ALWAYS),

    /* In this group, a call that matches no row gets ENOSYS. */
    ROW(RULES_ALLOWLIST, allowed_calls, RULE_PASS, 0, ALWAYS),
    ROW(RULES_ALLOWLIST, refused_calls, RULE_REFUSE, CAUSE_UNLISTED, ALWAYS),
};
/* clang-format on */
