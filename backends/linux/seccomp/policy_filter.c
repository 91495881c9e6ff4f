#include "backends/linux/seccomp/policy_filter.h"

#include "base/fd.h"

#include <linux/filter.h>
#include <seccomp.h>
#include <sys/mman.h>

/* The names are held inline, so that loading the program has no pointers to relocate here. */
#define SYSCALL(name, number) {name, number},
static const struct {
    char name[32];
    int number;
} calls[] = {
#include "syscall_table.inc"
};

static const char built_in_names[][32] = {
#include "syscall_allowed.inc"
};

const char *const startup_calls[] = {
    "access",       "arch_prctl",      "clone",           "clone3",   "dup2",        "dup3",
    "execve",       "faccessat",       "faccessat2",      "fcntl",    "futex",       "getcwd",
    "getegid",      "geteuid",         "getgid",          "getpgrp",  "getpid",      "getppid",
    "getsid",       "gettid",          "getuid",          "ioctl",    "lstat",       "mprotect",
    "newfstatat",   "pread64",         "prlimit64",       "readlink", "readlinkat",  "rseq",
    "rt_sigreturn", "set_robust_list", "set_tid_address", "setpgid",  "sigaltstack", "stat",
    "umask",        "vfork",           "wait4",           NULL};

const char *syscall_name(int number) {
    for (size_t i = 0; i < COUNT(calls); i++)
        if (calls[i].number == number) return calls[i].name;
    return text_format("system call %d", number);
}

static bool is_built_in(const char *name) {
    for (size_t i = 0; i < COUNT(built_in_names); i++)
        if (text_equal(built_in_names[i], name)) return true;
    return false;
}

void policy_filter_narrow(const struct spec *spec, struct capabilities *capabilities) {
    if (spec_requirement(spec, CONTROL_SYSCALLS_ALLOW) && !spec->syscalls_allowed.count)
        capabilities_withhold(capabilities, CONTROL_SYSCALLS_ALLOW,
                              "no program can run on an empty list; list its calls, or leave the key out");
    if (strings_contain(&spec->syscalls_denied, "execve"))
        capabilities_withhold(capabilities, CONTROL_SYSCALLS_DENY,
                              "execve is what starts the program; deny the terminal_exec capability instead");
    if (spec->syscalls_allowed.count)
        capabilities_limit(
            capabilities, DOMAIN_SYSCALL,
            text_format("syscalls.allow is joined with what start-up needs: %s", words_join(startup_calls)));
    EACH (name, &spec->syscalls_allowed)
        if (!is_built_in(*name) && words_find(startup_calls, *name) < 0)
            notes_add(&capabilities->limitations, DOMAIN_SYSCALL,
                      "%s stays denied: it is not on the built-in list, and a policy only narrows that",
                      *name);
}

static bool is_permitted(const struct spec *spec, bool has_allowlist, const char *name) {
    /* The built-in filter has to be the one that answers, or libraries would not fall back on ENOSYS. */
    if (!is_built_in(name) && (!has_allowlist || text_equal(name, "clone3"))) return true;
    if (text_equal(name, "execve")) return true;
    if (strings_contain(&spec->syscalls_denied, name)) return false;
    return !has_allowlist || strings_contain(&spec->syscalls_allowed, name) ||
           words_find(startup_calls, name) >= 0;
}

static int export_filter(scmp_filter_ctx filter, struct bytes *out) {
    SCOPED_FD fd = memfd_create("filter", MFD_CLOEXEC);
    struct buffer code = {0};
    int result = fd < 0 ? -errno : seccomp_export_bpf(filter, fd);
    if (result < 0) return result;
    if (lseek(fd, 0, SEEK_SET) < 0 || !fd_read_all(fd, BPF_MAXINSNS * sizeof(struct sock_filter), &code))
        return -errno;
    *out = (struct bytes){code.data, code.length};
    return code.length ? 0 : -ENODATA;
}

bool policy_filter_compile(const struct spec *spec, const struct plan *plan, struct bytes *out,
                           struct error *err) {
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    bool has_allowlist = plan_enforces(plan, CONTROL_SYSCALLS_ALLOW);
    if (!has_allowlist && !spec->syscalls_denied.count) return true;
    scmp_filter_ctx filter = seccomp_init(has_allowlist ? refuse : SCMP_ACT_ALLOW);
    /* The built-in filter stops those, and any stricter answer here would keep it from saying why. */
    int result = filter ? seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW) : -ENOMEM;
    for (size_t i = 0; i < COUNT(calls) && result == 0; i++)
        if (calls[i].number >= 0 && is_permitted(spec, has_allowlist, calls[i].name) == has_allowlist)
            result = seccomp_rule_add(filter, has_allowlist ? SCMP_ACT_ALLOW : refuse, calls[i].number, 0);
    if (result == 0) result = export_filter(filter, out);
    seccomp_release(filter);
    return result == 0 || error_set(err, -result, "compile the policy's system call lists");
}
