/* The plan's access rules as a Landlock domain. */
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/launch/launch.h"
#include "backends/linux/seccomp/rule.h"
#include "base/os/landlock.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool add_to(const struct launch *launch, int ruleset, int fd, uint64_t rights) {
    struct landlock_path_rule rule = {rights & landlock_handle_all(launch->plan.landlock_abi).handled_files,
                                      fd};
    return !rule.rights || syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_PATH_RULE, &rule, 0) == 0;
}

/* A socket carries no content, and bind cannot be done for the program, so that right stays. */
static bool allow(const struct launch *launch, int fd, uint64_t rights) {
    uint64_t programs =
        rights & RULE_MEDIATED ? rights & (RIGHTS_READ | RIGHT_MAKE_SOCK | RIGHT_RESOLVE_UNIX) : rights;
    if (launch->own_ruleset >= 0) programs &= ~(uint64_t)RIGHT_RESOLVE_UNIX;
    return add_to(launch, launch->ruleset, fd, programs) &&
           (launch->own_ruleset < 0 || add_to(launch, launch->own_ruleset, fd, rights));
}

/* Lets a descriptor be reopened, as through /dev/stdout, with the access that it has already. */
static bool allow_reopening(const struct launch *launch, int fd) {
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fstat(fd, &status) < 0 || !file_mediator_inherit(fd)) return false;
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
    if (plan->landlock_abi >= ABI_TCP) ruleset.handled_network = plan->denied_tcp;
    if (launch->is_subreaper && plan->mediated) {
        launch->own_ruleset = (int)syscall(SYS_landlock_create_ruleset, &ruleset, sizeof ruleset, 0);
        if (launch->own_ruleset < 0) return error_set(err, errno, "create init's");
        /* Init's domain holds the same rules for sockets, and each exec lies within it too. */
        ruleset.handled_files &= ~(uint64_t)RIGHT_RESOLVE_UNIX;
        ruleset.scoped &= ~(uint64_t)SCOPE_ABSTRACT_SOCKETS;
    }
    /* A PID namespace keeps signals in, and protects its init. The scope would only keep them from execs. */
    if (!launch->is_subreaper) ruleset.scoped &= ~(uint64_t)SCOPE_SIGNALS;
    launch->ruleset = (int)syscall(SYS_landlock_create_ruleset, &ruleset, sizeof ruleset, 0);
    return launch->ruleset >= 0 || error_set(err, errno, "create it");
}

/* Landlock lets a program reach only the sockets of its own domain, and an exec has another. Nobody else can
 * make one in a private mount, but the right would also cover the host's files that are mounted beneath. */
static uint32_t socket_rights(const struct launch_plan *plan, const struct access_rule *rule) {
    if (!plan->mounts.count || !(rule->rights & RULE_PRIVATE) || !(rule->rights & RIGHT_MAKE_SOCK)) return 0;
    EACH (op, &plan->mounts)
        if (op->kind == MOUNT_HOST && path_within(op->path, rule->path)) return 0;
    return RIGHT_RESOLVE_UNIX;
}

static bool add_rule(const struct launch *launch, struct access_rule rule, struct error *err) {
    SCOPED_FD fd = fd_open_exact(AT_FDCWD, rule.path);
    if (fd < 0 && rule.rights & RULE_IF_PRESENT && (errno == ENOENT || errno == EACCES)) return true;
    if (fd < 0) return error_set(err, errno, "%s", rule.path);
    if (!allow(launch, fd, rule.rights | socket_rights(&launch->plan, &rule)) &&
        !(rule.rights & RULE_IF_GOVERNED && errno == EBADFD))
        return error_set(err, errno, "%s", rule.path);
    /* Once nothing holds an entry of /proc, the kernel may make it anew, as a file that no rule knows. */
    if (text_after(rule.path, "/proc/")) fd_take(&fd);
    return true;
}

bool fill_ruleset(struct launch *launch, struct error *err) {
    const struct launch_plan *plan = &launch->plan;
    EACH (rule, &plan->rules)
        if (!add_rule(launch, *rule, err)) return false;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (!allow_reopening(launch, fd)) return error_set(err, errno, "descriptor %d", fd);
    EACH (fd, &plan->kept_fds)
        if (!allow_reopening(launch, (int)*fd)) return error_set(err, errno, "descriptor %u", *fd);
    return true;
}

bool allow_own_proc(struct launch *launch, struct error *err) {
    uint32_t rights = launch->plan.own_proc_rights;
    return !rights ||
           add_rule(launch, (struct access_rule){text_format("/proc/%d", launch->program), rights}, err);
}

/* For remove_abandoned_rundir. */
static bool allow_removing_rundir(const struct launch *launch, int ruleset) {
    const char *path = launch->plan.guard.rundir;
    if (!*path) return true;
    SCOPED_FD rundir = fd_open_exact(AT_FDCWD, path);
    SCOPED_FD parent = fd_open_exact(AT_FDCWD, path_parent(path));
    return add_to(launch, ruleset, rundir, RIGHT_READ_DIR | RIGHTS_REMOVE) &&
           add_to(launch, ruleset, parent, RIGHT_REMOVE_DIR);
}

/* Before the program is forked, since Landlock lets a process read the memory only of those whose domain lies
 * within its own. To the program's rights it adds the mediated ones, /proc, the terminal behind /dev/tty, and
 * the removal of the rundir. Results of redirected calls may have to be written through /proc/PID/mem. */
bool confine_init(struct launch *launch, struct error *err) {
    SCOPED_FD ruleset = fd_take(&launch->own_ruleset);
    if (ruleset < 0) return true;
    uint64_t writing = launch->plan.guard.redirects.count ? RIGHT_WRITE_FILE : 0;
    if (!add_to(launch, ruleset, file_mediator.proc, RIGHT_READ_FILE | RIGHT_READ_DIR | writing))
        return error_set(err, errno, "/proc");
    if (!allow_removing_rundir(launch, ruleset))
        return error_set(err, errno, "%s", launch->plan.guard.rundir);
    SCOPED_FD terminals = launch->plan.guard.rule_groups & RULE_GROUP(RULES_FILE_READS)
                              ? fd_open_exact(AT_FDCWD, "/dev/pts")
                              : -1;
    if (terminals >= 0 && !add_to(launch, ruleset, terminals, RIGHTS_DEVICE))
        return error_set(err, errno, "/dev/pts");
    return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 || error_set(err, errno, "restrict");
}

bool apply_ruleset(struct launch *launch, struct error *err) {
    if (launch->plan.guard.file_server == FILE_SERVER_GOFER) return true;
    return syscall(SYS_landlock_restrict_self, launch->ruleset, 0) == 0 || error_set(err, errno, "restrict");
}
