#include "netns/proxy/confine.h"

#include "base/fd.h"
#include "base/os/landlock.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#error "the proxy's filter needs this architecture's AUDIT_ARCH value"
#endif

/* clang-format off */
static const uint32_t allowed_calls[] = {
    SYS_splice, SYS_recvfrom, SYS_sendto, SYS_recvmsg, SYS_sendmsg, SYS_read, SYS_write, SYS_writev, SYS_close,
    SYS_accept4, SYS_connect, SYS_shutdown, SYS_getsockname, SYS_getsockopt, SYS_setsockopt, SYS_pipe2, SYS_fcntl,
    SYS_epoll_ctl, SYS_epoll_pwait, SYS_ppoll,
#ifdef SYS_epoll_wait
    SYS_epoll_wait,
#endif
    /* For /etc/hosts. */
    SYS_openat, SYS_fstat, SYS_newfstatat, SYS_lseek,
    SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_madvise, SYS_futex, SYS_getrandom, SYS_getpid,
    SYS_clock_gettime, SYS_gettimeofday, SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_sigaltstack, SYS_restart_syscall,
    SYS_exit, SYS_exit_group,
};
/* clang-format on */

#define LOAD(field)                                                                                          \
    ((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field)))
#define SKIP(value, if_equal, if_not)                                                                        \
    ((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not))
#define ANSWER(action) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action))

/* Sockets are limited to IP, since a Unix one could reach a daemon that would act for us. */
static bool filter_calls(struct error *err) {
    const struct sock_filter head[] = {LOAD(arch), SKIP(ARCHITECTURE, 1, 0), ANSWER(SECCOMP_RET_KILL_PROCESS),
                                       LOAD(nr)};
    const struct sock_filter tail[] = {
        SKIP(SYS_socket, 0, 3),
        LOAD(args),
        SKIP(AF_INET, 2, 0),
        SKIP(AF_INET6, 1, 0),
        ANSWER(SECCOMP_RET_ERRNO | EPERM),
        ANSWER(SECCOMP_RET_ALLOW),
    };
    struct sock_filter code[COUNT(head) + COUNT(allowed_calls) + COUNT(tail)],
        *at = mempcpy(code, head, sizeof head);
    for (size_t i = 0; i < COUNT(allowed_calls); i++, at++)
        *at = SKIP(allowed_calls[i], (uint8_t)(code + COUNT(code) - at - 2), 0);
    memcpy(at, tail, sizeof tail);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(code), code}, 0, 0) == 0 ||
           error_set(err, errno, "seccomp");
}

static bool limit_files(struct error *err) {
    int abi = landlock_abi();
    if (abi < ABI_REFER)
        return error_set(err, 0,
                         "Landlock ABI 2 is missing; use Linux 5.19 or later, with Landlock turned on");
    const struct landlock_ruleset handled = landlock_handle_all((uint32_t)abi);
    SCOPED_FD ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    SCOPED_FD hosts = open("/etc/hosts", O_PATH | O_CLOEXEC);
    const struct landlock_path_rule rule = {RIGHT_READ_FILE, hosts};
    return (ruleset >= 0 &&
            (hosts < 0 || syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_PATH_RULE, &rule, 0) == 0) &&
            syscall(SYS_landlock_restrict_self, ruleset, 0) == 0) ||
           error_set(err, errno, "Landlock");
}

bool confine_self(struct error *err) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_set(err, errno, "give up privileges");
    return (limit_files(err) && filter_calls(err)) || error_wrap(err, "confine itself");
}
