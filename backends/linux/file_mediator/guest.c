#include "backends/linux/file_mediator/guest.h"

#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>

enum { OVERFLOW_ID = 65534, REMEMBERED_NAMES = 4096 };

static struct new_name {
    char *from, *to;
    ino_t inode;
} new_names[REMEMBERED_NAMES];
static size_t new_name_count;

static void note_new_name(const struct call *call) {
    const struct target *source = &call->source;
    struct stat now;
    if (!source->path || !call->target.path || lstat(call->target.path, &now) < 0) return;
    if (call->kind == CALL_RENAME && now.st_ino == source->status.st_ino) return;
    struct new_name *entry = &new_names[new_name_count++ % REMEMBERED_NAMES];
    free(entry->from);
    free(entry->to);
    *entry = (struct new_name){strdup(source->path), strdup(call->target.path), source->status.st_ino};
    if (!entry->from || !entry->to) arena_exhausted();
}

const char *guest_new_name(const char *old_name, const struct stat *status) {
    for (size_t age = 1; age <= new_name_count && age <= REMEMBERED_NAMES; age++) {
        const struct new_name *entry = &new_names[(new_name_count - age) % REMEMBERED_NAMES];
        if (entry->inode == status->st_ino && text_equal(entry->from, old_name))
            return text_format("%s", entry->to);
    }
    return NULL;
}

/* Every id that the sandbox does not map shows as the same one, which cannot be set. */
static uint32_t our_id(uint32_t theirs, uint32_t own) {
    if (theirs == 0 && file_mediator.plan->guard.file_server == FILE_SERVER_GOFER) return own;
    return theirs == OVERFLOW_ID && own != OVERFLOW_ID ? UINT32_MAX : theirs;
}

static uint32_t right_to_make(const struct call *call) {
    if (call->kind == CALL_SYMLINK) return RIGHT_MAKE_SYM;
    if (call->kind != CALL_MKNOD) return 0;
    return S_ISFIFO(call->mode) ? RIGHT_MAKE_FIFO : S_ISSOCK(call->mode) ? RIGHT_MAKE_SOCK : 0;
}

static bool lacks(const struct target *target, uint32_t right) {
    uint32_t area = area_of_name(target);
    return area && right & ~area;
}

int guest_admit(struct call *call) {
    const struct target *source = &call->source, *target = &call->target;
    if (!serves_guest()) return 0;
    call->uid = our_id(call->uid, file_mediator.plan->uid);
    call->gid = our_id(call->gid, file_mediator.plan->gid);
    if (lacks(target, right_to_make(call))) return EACCES;
    bool moves =
        source->path && target->path && !text_equal(path_parent(source->path), path_parent(target->path));
    return moves && (lacks(source, RIGHT_REFER) || lacks(target, RIGHT_REFER)) ? EXDEV : 0;
}

static bool makes_a_name(const struct call *call) {
    return call->kind == CALL_MKDIR || call->kind == CALL_MKNOD || call->kind == CALL_SYMLINK ||
           call->kind == CALL_LINK;
}

int guest_result(const struct call *call, int result) {
    const struct target *target = &call->target;
    if (!result && file_mediator.plan->guard.file_server == FILE_SERVER_PLAIN) note_new_name(call);
    if (result != CONTINUE || !serves_guest() || call->action < ON_WRITE) return result;
    if (call->source.errnum || target->errnum)
        return call->source.errnum ? call->source.errnum : target->errnum;
    /* As in the kernel, this comes before EROFS: a recursive mkdir counts on it. */
    if (makes_a_name(call) && target->status.st_mode) return EEXIST;
    if (!area_of_name(target)) return EROFS;
    return call->source.path && !area_of(call->source.path) ? EXDEV : EACCES;
}

/* The gofer makes a file with its final mode, as git does its read-only objects, and only then opens it to
 * write. It counts on CAP_DAC_OVERRIDE for that, and gVisor's kernel has checked the mode. */
int guest_reopen(const struct target *target, int flags) {
    const char *path = path_of_fd(target->file);
    const mode_t mode = target->status.st_mode & ALLPERMS;
    int fd = reopen_fd(target->file, flags);
    if (fd >= 0 || errno != EACCES || !target->is_reopened || !(flags & O_ACCMODE) ||
        file_mediator.plan->guard.file_server != FILE_SERVER_GOFER)
        return fd;
    if (chmod(path, mode | S_IRUSR | S_IWUSR) < 0) return errno = EACCES, -1;
    fd = reopen_fd(target->file, flags);
    int errnum = errno;
    chmod(path, mode);
    return errno = errnum, fd;
}

/* The gofer opens each name that it walks, and opens that descriptor again to read. */
bool guest_only_looks(const struct call *call) {
    return file_mediator.plan->guard.file_server == FILE_SERVER_GOFER && call->action == ON_READ &&
           !call->target.is_reopened;
}
