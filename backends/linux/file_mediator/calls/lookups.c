/* Calls that only look at a redirected path. */
#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/git/secret_config.h"
#include "backends/linux/file_mediator/redirects.h"
#include "backends/linux/file_mediator/resolve.h"

#include <fcntl.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

static int give_structure(const struct call *call, const void *data, size_t length) {
    return caller_write(call, call->buffer, data, length) ? 0 : errno;
}

int answer_with_bytes(const struct call *call, const void *data, ssize_t length) {
    if (length < 0) return errno;
    if (call->room && (size_t)length > call->room) return ERANGE;
    if (call->room && length && !caller_write(call, call->buffer, data, (size_t)length)) return errno;
    notif_answer_value(&call->notif, (int)length);
    return ANSWERED;
}

static int give_statx(const struct call *call) {
    struct statx status;
    int flags = AT_EMPTY_PATH | (int)call->flags;
    if (statx(call->target.file, "", flags, call->mask, &status) < 0) return errno;
    return give_structure(call, &status, sizeof status);
}

static int give_statfs(const struct call *call) {
    struct statfs system;
    return fstatfs(call->target.file, &system) == 0 ? give_structure(call, &system, sizeof system) : errno;
}

static int give_link(const struct call *call) {
    char text[PATH_MAX];
    int room = (int)call->room;
    if (room <= 0 || !S_ISLNK(call->target.status.st_mode)) return EINVAL;
    return answer_with_bytes(
        call, text, readlinkat(call->target.file, "", text, room < PATH_MAX ? (size_t)room : PATH_MAX));
}

static int give_attributes(const struct call *call) {
    const char *path = path_of_fd(call->target.file);
    size_t room = call->room < XATTR_SIZE_MAX ? call->room : XATTR_SIZE_MAX;
    char *data = arena_alloc(room, 1);
    return answer_with_bytes(call, data,
                             call->kind == CALL_GETXATTR ? getxattr(path, call->text, data, room)
                                                         : listxattr(path, data, room));
}

/* The kernel would let us read our own links in /proc. */
int call_look(struct call *call) {
    const struct target *target = &call->target;
    if (call->kind == CALL_GETXATTR && is_question_of_shim(call)) return answer_shim(call);
    bool sees_copy =
        call->kind <= CALL_STATX && secret_config_is(target) && !secret_config_substitute(&call->target);
    if ((!target->redirected && !sees_copy) || target->errnum) return CONTINUE;
    if (!target->status.st_mode) return ENOENT;
    pid_t owner = target->path ? process_of_path(target->path) : 0;
    if (owner && is_own_thread(owner)) return EACCES;
    switch (call->kind) {
    case CALL_STAT: return give_structure(call, &target->status, sizeof target->status);
    case CALL_STATX: return give_statx(call);
    case CALL_STATFS: return give_statfs(call);
    case CALL_ACCESS:
        return faccessat(AT_FDCWD, path_of_fd(target->file), (int)call->mode,
                         (int)call->flags & AT_EACCESS) == 0
                   ? 0
                   : errno;
    case CALL_READLINK: return give_link(call);
    default: return give_attributes(call);
    }
}

/* So that it agrees with realpath(3), as git needs. */
int call_getcwd(struct call *call) {
    const struct target directory = resolve_descriptor(call, AT_FDCWD);
    const char *known = directory.path && !directory.deleted ? redirects_reverse(directory.path) : NULL;
    if (!known) return CONTINUE;
    return call->room ? answer_with_bytes(call, known, (ssize_t)strlen(known) + 1) : ERANGE;
}
