#include "backends/linux/file_mediator/triage.h"

#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/git/secret_config.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/redirects.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"
#include "base/os/descendants.h"
#include "base/path.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

static bool is_in_procfs(const struct stat *status) {
    static struct stat proc;
    return (!proc.st_dev && fstat(file_mediator.proc, &proc) < 0) || status->st_dev == proc.st_dev;
}

/* A path in /proc may exist for the caller and not for us, as /proc/self/task/ID does. */
static bool may_lead_to_proc(const struct call *call, int directory, const char *path) {
    struct stat status;
    if (strstr(path, "proc/") || strstr(path, "self/")) return true;
    const char *from_proc =
        *path == '/' ? path : text_format("%s/%s", caller_descriptor_entry(call, directory), path);
    return fstatat(file_mediator.proc, from_proc, &status, 0) == 0 && is_in_procfs(&status);
}

static bool may_have_symlink(const char *path) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    SCOPED_FD fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return fd < 0 && errno != ENOENT;
}

/* While the private directories are empty, a path that gets there by a symlink or from the working directory
 * would find nothing. */
bool triage_needs_resolving(const struct call *call) {
    struct call_glance glance = call_glance(call);
    if (glance.kind == CALL_GETCWD) return redirects_in_use();
    if (glance.kind > CALL_READLINK || glance.kind == CALL_CHDIR) return true;
    const char *path = caller_string(call, glance.path);
    if (!path || !*path) return false;
    if (secret_config_may_be(path)) return true;
    if (*path == '/' && redirects_find("/", path, true).redirect) return true;
    if (redirects_in_use() && (*path != '/' || glance.kind == CALL_EXEC || may_have_symlink(path)))
        return true;
    return glance.kind == CALL_OPEN && file_mediator.plan->own_proc_rights &&
           may_lead_to_proc(call, glance.directory, path);
}

/* The target's descriptor holds its process, so if the id has gone to one of ours since, opening fails. */
bool is_in_own_proc(const struct target *target) {
    pid_t owner = target->path && file_mediator.plan->own_proc_rights ? process_of_path(target->path) : 0;
    return owner > 0 && descendants_include(getpid(), owner);
}

bool triage_needs_handling(const struct call *call) {
    if (call->target.redirected || call->kind == CALL_GETCWD || call->kind == CALL_EXEC) return true;
    if (call->kind == CALL_GETXATTR || secret_config_is(&call->target)) return true;
    return call->kind == CALL_OPEN && !(call->flags & O_PATH) && S_ISREG(call->target.status.st_mode) &&
           is_in_own_proc(&call->target);
}
