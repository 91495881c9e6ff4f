#include "netns/proxy/confine.h"

#include "base/fd.h"
#include "base/os/landlock.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

/* Compiled at build time by seccomp/generate.c, which lists the allowed calls. */
static const struct sock_filter filter[] = {
#include "proxy_filter.inc"
};

static bool filter_calls(struct error *err) {
    const struct sock_fprog program = {COUNT(filter), (struct sock_filter *)filter};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) == 0 ||
           error_set(err, errno, "seccomp");
}

static bool allow_reading(int ruleset, const char *path) {
    SCOPED_FD place = open(path, O_PATH | O_CLOEXEC);
    const struct landlock_path_rule rule = {RIGHT_READ_FILE, place};
    return place < 0 || syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_PATH_RULE, &rule, 0) == 0;
}

static bool limit_files(const char *readable, struct error *err) {
    SCOPED_FD ruleset = landlock_closed_ruleset(err);
    if (ruleset < 0) return false;
    /* c-ares seeds its query ids from /dev/urandom, again each time that the host's name servers change. */
    if (!allow_reading(ruleset, "/dev/urandom") || (readable && !allow_reading(ruleset, readable)))
        return error_set(err, errno, "Landlock");
    return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 || error_set(err, errno, "Landlock");
}

bool confine_self(struct error *err) { return confine_self_reading(NULL, err); }

bool confine_self_reading(const char *readable, struct error *err) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_set(err, errno, "give up privileges");
    return (limit_files(readable, err) && filter_calls(err)) || error_wrap(err, "confine itself");
}
