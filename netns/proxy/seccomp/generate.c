/* Build-time tool. Prints the proxy's seccomp filter as C initialisers. Loading libseccomp and compiling the
 * filter at run time would slow the start of every run that has a proxy. */
#include "base/macros.h"

#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* The first level that has SCMP_ACT_KILL_PROCESS. */
enum { API_LEVEL = 3 };

/* clang-format off */
static const int allowed_calls[] = {
    SYS_splice, SYS_recvfrom, SYS_sendto, SYS_recvmsg, SYS_sendmsg, SYS_read, SYS_write, SYS_writev, SYS_close,
    SYS_accept4, SYS_connect, SYS_shutdown, SYS_getsockname, SYS_getsockopt, SYS_setsockopt, SYS_pipe2, SYS_fcntl,
    SYS_epoll_ctl, SYS_epoll_pwait, SYS_ppoll,
#ifdef SYS_epoll_wait
    SYS_epoll_wait,
#endif
    /* For a published port whose server has come up. */
    SYS_listen,
    /* For the end of the rules' validity. */
    SYS_timerfd_settime,
    /* For the host's resolver settings, and the process that opens them. */
    SYS_openat, SYS_fstat, SYS_newfstatat, SYS_lseek, SYS_uname, SYS_wait4,
    SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_madvise, SYS_futex, SYS_getrandom, SYS_getpid,
    SYS_clock_gettime, SYS_gettimeofday, SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_sigaltstack, SYS_restart_syscall,
    SYS_exit, SYS_exit_group,
};
/* clang-format on */

/* Only IP: a Unix socket could reach a daemon that would act for the proxy. */
static const unsigned allowed_families[] = {AF_INET, AF_INET6};

static void check(int result, const char *step) {
    if (result < 0) errx(1, "%s: %s", step, strerror(-result));
}

static scmp_filter_ctx build_filter(void) {
    /* Otherwise libseccomp asks the build machine's kernel which actions it may use. */
    check(seccomp_api_set(API_LEVEL), "set the API level");
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter) errx(1, "cannot start a filter");
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), "refuse other ABIs");
    for (size_t i = 0; i < COUNT(allowed_calls); i++)
        check(seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0), "allow a call");
    for (size_t i = 0; i < COUNT(allowed_families); i++) {
        /* Masked, because the kernel ignores the upper half of an int argument. */
        const struct scmp_arg_cmp family = SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, allowed_families[i]);
        check(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_socket, 1, family), "allow a socket family");
    }
    return filter;
}

int main(void) {
    FILE *program = tmpfile();
    if (!program) err(1, "create a temporary file");
    scmp_filter_ctx filter = build_filter();
    check(seccomp_export_bpf(filter, fileno(program)), "export the filter");
    seccomp_release(filter);
    rewind(program);
    for (struct sock_filter step; fread(&step, sizeof step, 1, program) == 1;)
        printf("{%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    return ferror(program) || fclose(program) != 0 || fflush(stdout) != 0;
}
