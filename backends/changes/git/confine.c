#include "backends/changes/git/helper.h"
#include "base/fd.h"
#include "base/os/landlock.h"

#include <fcntl.h>
#include <seccomp.h>
#include <sys/prctl.h>

/* Nothing here makes a socket or a process, or changes a file's attributes. */
/* clang-format off */
static const int allowed_calls[] = {
    SYS_read, SYS_pread64, SYS_write, SYS_writev, SYS_close, SYS_lseek, SYS_fcntl, SYS_getdents64, SYS_getcwd,
    SYS_openat, SYS_openat2, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_readlinkat, SYS_faccessat, SYS_faccessat2,
#ifdef SYS_open
    SYS_open, SYS_stat, SYS_lstat, SYS_readlink, SYS_access,
#endif
    SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_madvise, SYS_futex, SYS_getrandom, SYS_sysinfo,
    SYS_getpid, SYS_getppid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid,
    SYS_clock_gettime, SYS_gettimeofday, SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_sigaltstack, SYS_restart_syscall,
    SYS_exit, SYS_exit_group,
};
/* clang-format on */

static bool filter_calls(struct error *err) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int result = filter ? 0 : -ENOMEM;
    for (size_t i = 0; i < COUNT(allowed_calls) && !result; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
    if (!result) result = seccomp_load(filter);
    seccomp_release(filter);
    return !result || error_set(err, -result, "seccomp");
}

static bool allow(int ruleset, int fd, uint64_t rights) {
    const struct landlock_path_rule rule = {rights, fd};
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_PATH_RULE, &rule, 0) == 0;
}

static bool allow_directory(int ruleset, const char *path, struct error *err) {
    SCOPED_FD fd = fd_open_exact(AT_FDCWD, path);
    if (fd < 0 && errno == ENOENT) return true;
    return (fd >= 0 && allow(ruleset, fd, RIGHT_READ_FILE | RIGHT_READ_DIR)) ||
           error_set(err, errno, "allow reading %s", path);
}

static bool limit_files(const struct git_request *request, struct error *err) {
    SCOPED_FD ruleset = landlock_closed_ruleset(err);
    if (ruleset < 0) return false;
    const char *top = request->question == ASK_HUNKS ? request->objects : request->query.worktree;
    if (!allow_directory(ruleset, top, err)) return false;
    EACH (directory, &request->query.git_directories)
        if (!allow_directory(ruleset, *directory, err)) return false;
    /* A memfd gives EBADFD, and needs no rule. */
    if (request->has_old_index && !allow(ruleset, GIT_OLD_INDEX_FD, RIGHT_READ_FILE) && errno != EBADFD)
        return error_set(err, errno, "allow reading the earlier index");
    return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 || error_set(err, errno, "Landlock");
}

bool confine_to(const struct git_request *request, struct error *err) {
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) return error_set(err, errno, "set no_new_privs");
    return limit_files(request, err) && filter_calls(err);
}
