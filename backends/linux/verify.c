#include "backends/linux/verify.h"

#include "base/fd.h"

#include <fcntl.h>

enum { MAX_STATUS_BYTES = 1 << 20, FILTER_MODE = 2 };

static const char *const namespaces[NAMESPACE_COUNT] = {"user", "mnt", "pid", "ipc", "uts", "cgroup", "net"};

/* UINT64_MAX if it is not there. The kernel escapes a newline in the process's name, so no line can be
 * forged. */
static uint64_t field(const char *status, const char *key, int base) {
    const char *line = strstr(status, key);
    return line ? strtoull(line + strlen(key), NULL, base) : UINT64_MAX;
}

/* From the link's text, since following it would make the kernel build a file for the namespace. */
static bool read_namespaces(const char *process, ino_t out[NAMESPACE_COUNT], struct error *err) {
    SCOPED_FD directory = open(text_format("%s/ns", process), O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < NAMESPACE_COUNT; i++) {
        char link[64] = "";
        if (directory < 0 || readlinkat(directory, namespaces[i], link, sizeof link - 1) < 0)
            return error_set_code(err, ERROR_PROC, errno, "read %s/ns/%s", process, namespaces[i]);
        out[i] = field(link, ":[", 10);
    }
    return true;
}

bool verify_prepare(struct outside *out, bool no_namespaces, struct error *err) {
    const char *status = file_text("/proc/self/status", MAX_STATUS_BYTES);
    if (!status) return error_set_code(err, ERROR_PROC, errno, "read /proc/self/status");
    out->filters = field(status, "\nSeccomp_filters:", 10);
    out->no_namespaces = no_namespaces;
    return no_namespaces || read_namespaces("/proc/self", out->namespaces, err);
}

static const char *status_mismatch(const char *status, const struct outside *ours,
                                   const struct launch_plan *plan) {
    static const char *const sets[] = {"\nCapInh:", "\nCapPrm:", "\nCapEff:", "\nCapAmb:", "\nCapBnd:"};
    for (size_t i = 0; i < COUNT(sets) - ours->no_namespaces; i++)
        if (field(status, sets[i], 16)) return text_format("it has capabilities in %.6s", sets[i] + 1);
    if (field(status, "\nNoNewPrivs:", 10) != 1) return "no_new_privs is not set";
    if (field(status, "\nSeccomp:", 10) != FILTER_MODE ||
        field(status, "\nSeccomp_filters:", 10) <= ours->filters)
        return "it has no seccomp filter of ours";
    bool switched = field(status, "\nUid:", 10) == plan->uid && field(status, "\nGid:", 10) == plan->gid;
    return plan->switch_account && !switched ? "it is not the user that was asked for" : NULL;
}

bool verify_program(int program, const struct outside *ours, const struct launch_plan *plan,
                    bool shares_network, struct error *err) {
    ino_t theirs[NAMESPACE_COUNT] = {0};
    const char *about = file_text(text_format("/proc/self/fdinfo/%d", program), MAX_STATUS_BYTES);
    const char *process = text_format("/proc/%ju", (uintmax_t)field(about ? about : "", "\nPid:", 10));
    const char *status = file_text(text_format("%s/status", process), MAX_STATUS_BYTES);
    if (!status) return error_set_code(err, ERROR_PROC, errno, "read %s/status", process);
    const char *mismatch = status_mismatch(status, ours, plan);
    if (mismatch) return error_set(err, 0, "%s", mismatch);
    /* The supervisor reads there what the tree connects to. Another user's is open to it only after the exec.
     */
    SCOPED_FD memory = plan->mediated && !plan->switch_account
                           ? open(text_format("%s/mem", process), O_RDONLY | O_CLOEXEC)
                           : -1;
    if (plan->mediated && !plan->switch_account && memory < 0)
        return error_set(err, errno, "open its memory");
    if (ours->no_namespaces) return true;
    if (!read_namespaces(process, theirs, err)) return false;
    for (size_t i = 0; i < NAMESPACE_COUNT; i++)
        if (theirs[i] == ours->namespaces[i] && !(shares_network && text_equal(namespaces[i], "net")))
            return error_set(err, 0, "it is in our own %s namespace", namespaces[i]);
    return true;
}

/* Landlock's rules and the mounts are not read, so the file domains are not among these. */
void verify_evidence(const struct plan *plan, bool no_namespaces, struct evidence *out) {
    static const struct {
        enum control control;
        const char *detail;
    } shown[] = {
        {CONTROL_NO_NETWORK, "a network namespace of its own"},
        {CONTROL_HOSTS, "a network namespace of its own"},
        {CONTROL_SYSCALLS_BUILT_IN, "a seccomp filter, no_new_privs, and no capabilities"},
        {CONTROL_IPC, "PID, IPC and mount namespaces of its own"},
    };
    for (size_t i = 0; i < COUNT(shown); i++)
        if (plan_enforces(plan, shown[i].control) &&
            (!no_namespaces || shown[i].control == CONTROL_SYSCALLS_BUILT_IN))
            PUSH(&out->records, (struct record){EVIDENCE_VERIFIED, control_info[shown[i].control].domain,
                                                CLAIM_UNMEASURED, shown[i].detail, NULL});
}
