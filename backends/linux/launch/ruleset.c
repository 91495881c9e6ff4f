/* The plan's access rules as a Landlock domain. */
#include "backends/linux/launch/launch.h"
#include "base/os/landlock.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool allow(const struct launch *launch, int fd, uint64_t rights) {
    struct landlock_path_rule rule = {rights & landlock_handle_all(launch->plan.landlock_abi).handled_files,
                                      fd};
    return !rule.rights || syscall(SYS_landlock_add_rule, launch->ruleset, LANDLOCK_PATH_RULE, &rule, 0) == 0;
}

/* Lets a descriptor be reopened, as through /dev/stdout, with the access that it has already. */
static bool allow_reopening(const struct launch *launch, int fd) {
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fstat(fd, &status) < 0) return false;
    uint64_t rights = ((flags & O_ACCMODE) != O_WRONLY ? RIGHT_READ_FILE : 0) |
                      ((flags & O_ACCMODE) != O_RDONLY ? RIGHT_WRITE_FILE | RIGHT_TRUNCATE : 0);
    errno = EISDIR;
    if (S_ISDIR(status.st_mode) || flags & O_PATH) return false;
    /* EBADFD: a pipe, a socket or a memfd, which Landlock does not govern. */
    return allow(launch, fd, rights) || errno == EBADFD;
}

bool create_ruleset(struct launch *launch, struct error *err) {
    const struct launch_plan *plan = &launch->plan;
    struct landlock_ruleset ruleset = landlock_handle_all(plan->landlock_abi);
    if (plan->denies_tcp && plan->landlock_abi >= ABI_TCP)
        ruleset.handled_network = NETWORK_RIGHT_CONNECT_TCP;
    launch->ruleset = (int)syscall(SYS_landlock_create_ruleset, &ruleset, sizeof ruleset, 0);
    return launch->ruleset >= 0 || error_set(err, errno, "create it");
}

static bool add_rule(const struct launch *launch, struct access_rule rule, struct error *err) {
    SCOPED_FD fd = fd_open_exact(AT_FDCWD, rule.path);
    if (fd < 0 && rule.rights & RULE_IF_PRESENT && (errno == ENOENT || errno == EACCES)) return true;
    if (fd < 0) return error_set(err, errno, "%s", rule.path);
    if (!allow(launch, fd, rule.rights) && !(rule.rights & RULE_IF_GOVERNED && errno == EBADFD))
        return error_set(err, errno, "%s", rule.path);
    /* Once nothing holds an entry of /proc, the kernel may make it anew, as a file that no rule knows. */
    if (text_after(rule.path, "/proc/")) fd_take(&fd);
    return true;
}

bool fill_ruleset(struct launch *launch, struct error *err) {
    const struct launch_plan *plan = &launch->plan;
    EACH (rule, &plan->rules)
        if (!add_rule(launch, *rule, err)) return false;
    if (plan->own_proc_rights &&
        !add_rule(launch,
                  (struct access_rule){text_format("/proc/%d", launch->program), plan->own_proc_rights}, err))
        return false;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (!allow_reopening(launch, fd)) return error_set(err, errno, "descriptor %d", fd);
    EACH (fd, &plan->kept_fds)
        if (!allow_reopening(launch, (int)*fd)) return error_set(err, errno, "descriptor %u", *fd);
    return true;
}

bool apply_ruleset(struct launch *launch, struct error *err) {
    return syscall(SYS_landlock_restrict_self, launch->ruleset, 0) == 0 || error_set(err, errno, "restrict");
}
