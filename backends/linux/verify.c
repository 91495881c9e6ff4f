#include "backends/linux/verify.h"

#include "base/fd.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>

enum { MAX_STATUS_BYTES = 1 << 20 };

static const struct {
    const char *name;
    unsigned flag;
} namespaces[NAMESPACE_COUNT] = {{"user", CLONE_NEWUSER}, {"mnt", CLONE_NEWNS},  {"pid", CLONE_NEWPID},
                                 {"ipc", CLONE_NEWIPC},   {"uts", CLONE_NEWUTS}, {"cgroup", CLONE_NEWCGROUP},
                                 {"net", CLONE_NEWNET}};

/* UINT64_MAX if it is not there. The kernel escapes a newline in the process's name, so no line can be
 * forged. */
static uint64_t field(const char *status, const char *key, int base) {
    const char *line = strstr(status, key);
    return line ? strtoull(line + strlen(key), NULL, base) : UINT64_MAX;
}

/* From each link's text, since following it would make the kernel build a file for the namespace. */
static bool read_namespaces(const char *process, unsigned wanted, ino_t out[NAMESPACE_COUNT],
                            struct error *err) {
    SCOPED_FD directory = wanted ? open(text_format("%s/ns", process), O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    for (size_t i = 0; i < NAMESPACE_COUNT; i++) {
        char link[64] = "";
        if (!(wanted & namespaces[i].flag)) continue;
        if (directory < 0 || readlinkat(directory, namespaces[i].name, link, sizeof link - 1) < 0)
            return error_set_code(err, ERROR_PROC, errno, "read %s/ns/%s", process, namespaces[i].name);
        out[i] = field(link, ":[", 10);
    }
    return true;
}

bool verify_prepare(unsigned new_namespaces, struct expected_state *out, struct error *err) {
    const char *status = file_text("/proc/self/status", MAX_STATUS_BYTES);
    if (!status) return error_set_code(err, ERROR_PROC, errno, "read /proc/self/status");
    *out = (struct expected_state){new_namespaces, .our_filters = field(status, "\nSeccomp_filters:", 10)};
    return read_namespaces("/proc/self", new_namespaces, out->our_namespaces, err);
}

static bool check_status(const char *status, const struct expected_state *expected,
                         const struct launch_plan *plan, struct error *err) {
    static const char *const sets[] = {"\nCapInh:", "\nCapPrm:", "\nCapEff:", "\nCapAmb:"};
    for (size_t i = 0; i < COUNT(sets); i++)
        if (field(status, sets[i], 16) & ~plan->capabilities)
            return error_set(err, 0, "it has capabilities in %.6s", sets[i] + 1);
    /* Only in a user namespace of its own can every user empty the bounding set. */
    if (expected->new_namespaces & CLONE_NEWUSER && field(status, "\nCapBnd:", 16))
        return error_set(err, 0, "it has capabilities in CapBnd");
    if (field(status, "\nNoNewPrivs:", 10) != 1) return error_set(err, 0, "no_new_privs is not set");
    if (field(status, "\nSeccomp:", 10) != SECCOMP_MODE_FILTER ||
        field(status, "\nSeccomp_filters:", 10) <= expected->our_filters)
        return error_set(err, 0, "it has no seccomp filter of ours");
    bool switched = field(status, "\nUid:", 10) == plan->uid && field(status, "\nGid:", 10) == plan->gid;
    return !plan->switch_account || switched || error_set(err, 0, "it is not the user that was asked for");
}

/* The mediator reads there what the program connects to. Another user's memory is open to it only after the
 * exec. */
static bool check_memory(const char *process, const struct launch_plan *plan, struct error *err) {
    if (!plan->mediated || plan->switch_account) return true;
    SCOPED_FD memory = open(text_format("%s/mem", process), O_RDONLY | O_CLOEXEC);
    return memory >= 0 || error_set(err, errno, "open its memory");
}

static bool check_namespaces(const char *process, const struct expected_state *expected, struct error *err) {
    ino_t theirs[NAMESPACE_COUNT] = {0};
    if (!read_namespaces(process, expected->new_namespaces, theirs, err)) return false;
    for (size_t i = 0; i < NAMESPACE_COUNT; i++)
        if (expected->new_namespaces & namespaces[i].flag && theirs[i] == expected->our_namespaces[i])
            return error_set(err, 0, "it is in our own %s namespace", namespaces[i].name);
    return true;
}

bool verify_program(int program, const struct expected_state *expected, const struct launch_plan *plan,
                    struct error *err) {
    const char *fdinfo = file_text(text_format("/proc/self/fdinfo/%d", program), MAX_STATUS_BYTES);
    const char *process = text_format("/proc/%ju", (uintmax_t)field(fdinfo ? fdinfo : "", "\nPid:", 10));
    const char *status = file_text(text_format("%s/status", process), MAX_STATUS_BYTES);
    if (!status) return error_set_code(err, ERROR_PROC, errno, "read %s/status", process);
    if (!check_status(status, expected, plan, err)) return false;
    if (!check_memory(process, plan, err)) return false;
    return check_namespaces(process, expected, err);
}

/* Landlock's rules and the mounts are not read, so the file domains are not among these. */
void verify_report(const struct expected_state *expected, uint64_t capabilities, const struct plan *plan,
                   const struct event_sink *sink) {
    const struct {
        enum control control;
        unsigned namespaces;
        const char *detail;
    } shown[] = {
        {CONTROL_NO_NETWORK, CLONE_NEWNET, "a network namespace of its own"},
        {CONTROL_HOSTS, CLONE_NEWNET, "a network namespace of its own"},
        {CONTROL_SYSCALLS_BUILT_IN, 0,
         capabilities ? "a seccomp filter, no_new_privs, and only the capabilities that were to be kept"
                      : "a seccomp filter, no_new_privs, and no capabilities"},
        {CONTROL_IPC, CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNS, "PID, IPC and mount namespaces of its own"},
    };
    for (size_t i = 0; i < COUNT(shown); i++) {
        if (!plan_enforces(plan, shown[i].control) || shown[i].namespaces & ~expected->new_namespaces)
            continue;
        event_emit(sink, (struct run_event){EVENT_VERIFIED, .note = {control_info[shown[i].control].domain,
                                                                     shown[i].detail}});
    }
}
