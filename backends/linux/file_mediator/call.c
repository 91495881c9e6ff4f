#include "backends/linux/file_mediator/call.h"

#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/grant_lock.h"
#include "backends/linux/file_mediator/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <utime.h>

enum { FCHMODAT2 = 452, MICROSECONDS = 1000000 };

/* One letter for each argument:
 *
 *   d p  the target's directory and path    D P  the source's    f  a descriptor instead of a path
 *   F    flags    m  mode    u g  owner     l    length          t  a symlink's text    -  not used
 *   T V U  times as timespec, timeval or utimbuf    n v s  an attribute's name, value and size
 *   b r  a buffer and its size    M  statx's mask    w  inotify's    a A  a socket address and its size */
static const struct signature {
    int number;
    enum call_kind kind;
    const char *arguments;
    unsigned flags;
} signatures[] = {
    {SYS_openat, CALL_OPEN, "dpFm", 0},
    {SYS_truncate, CALL_TRUNCATE, "pl", 0},
    {SYS_mkdirat, CALL_MKDIR, "dpm", 0},
    {SYS_mknodat, CALL_MKNOD, "dpm", 0},
    {SYS_symlinkat, CALL_SYMLINK, "tdp", 0},
    {SYS_linkat, CALL_LINK, "DPdpF", 0},
    {SYS_unlinkat, CALL_UNLINK, "dpF", 0},
    {SYS_renameat, CALL_RENAME, "DPdp", 0},
    {SYS_renameat2, CALL_RENAME, "DPdpF", 0},
    {SYS_fchmod, CALL_CHMOD, "fm", 0},
    {SYS_fchmodat, CALL_CHMOD, "dpm", 0},
    {FCHMODAT2, CALL_CHMOD, "dpmF", 0},
    {SYS_fchown, CALL_CHOWN, "fug", 0},
    {SYS_fchownat, CALL_CHOWN, "dpugF", 0},
    {SYS_utimensat, CALL_UTIMES, "dpTF", 0},
    {SYS_setxattr, CALL_SETXATTR, "pnvsF", 0},
    {SYS_lsetxattr, CALL_SETXATTR, "pnvsF", AT_SYMLINK_NOFOLLOW},
    {SYS_fsetxattr, CALL_SETXATTR, "fnvsF", 0},
    {SYS_removexattr, CALL_REMOVEXATTR, "pn", 0},
    {SYS_lremovexattr, CALL_REMOVEXATTR, "pn", AT_SYMLINK_NOFOLLOW},
    {SYS_fremovexattr, CALL_REMOVEXATTR, "fn", 0},
    {SYS_chdir, CALL_CHDIR, "p", 0},
    {SYS_execve, CALL_EXEC, "p", 0},
    {SYS_execveat, CALL_EXEC, "dp--F", 0},
    {SYS_newfstatat, CALL_STAT, "dpbF", 0},
    {SYS_statx, CALL_STATX, "dpFMb", 0},
    {SYS_faccessat, CALL_ACCESS, "dpm", 0},
    {SYS_faccessat2, CALL_ACCESS, "dpmF", 0},
    {SYS_readlinkat, CALL_READLINK, "dpbr", AT_SYMLINK_NOFOLLOW},
    {SYS_statfs, CALL_STATFS, "pb", 0},
    {SYS_getxattr, CALL_GETXATTR, "pnbr", 0},
    {SYS_lgetxattr, CALL_GETXATTR, "pnbr", AT_SYMLINK_NOFOLLOW},
    {SYS_listxattr, CALL_LISTXATTR, "pbr", 0},
    {SYS_llistxattr, CALL_LISTXATTR, "pbr", AT_SYMLINK_NOFOLLOW},
    {SYS_getcwd, CALL_GETCWD, "br", 0},
    {SYS_bind, CALL_BIND, "-aA", AT_SYMLINK_NOFOLLOW},
    {SYS_connect, CALL_CONNECT, "-aA", 0},
    {SYS_inotify_add_watch, CALL_WATCH, "-pw", 0},
#ifdef SYS_open
    {SYS_stat, CALL_STAT, "pb", 0},
    {SYS_lstat, CALL_STAT, "pb", AT_SYMLINK_NOFOLLOW},
    {SYS_access, CALL_ACCESS, "pm", 0},
    {SYS_readlink, CALL_READLINK, "pbr", AT_SYMLINK_NOFOLLOW},
    {SYS_open, CALL_OPEN, "pFm", 0},
    {SYS_creat, CALL_OPEN, "pm", O_CREAT | O_WRONLY | O_TRUNC},
    {SYS_mkdir, CALL_MKDIR, "pm", 0},
    {SYS_mknod, CALL_MKNOD, "pm", 0},
    {SYS_symlink, CALL_SYMLINK, "tp", 0},
    {SYS_link, CALL_LINK, "Pp", 0},
    {SYS_unlink, CALL_UNLINK, "p", 0},
    {SYS_rmdir, CALL_UNLINK, "p", AT_REMOVEDIR},
    {SYS_rename, CALL_RENAME, "Pp", 0},
    {SYS_chmod, CALL_CHMOD, "pm", 0},
    {SYS_chown, CALL_CHOWN, "pug", 0},
    {SYS_lchown, CALL_CHOWN, "pug", AT_SYMLINK_NOFOLLOW},
    {SYS_utime, CALL_UTIMES, "pU", 0},
    {SYS_utimes, CALL_UTIMES, "pV", 0},
    {SYS_futimesat, CALL_UTIMES, "dpV", 0},
#endif
};

struct operand {
    int directory;
    uint64_t path;
    bool is_descriptor;
    const char *text; /* the path, if it has been read already */
};

struct arguments {
    struct operand target, source;
    unsigned flags;
    uint64_t value;
};

static int read_times(struct call *call, char format, uint64_t address) {
    struct timespec *times = arena_alloc(2, sizeof *times);
    struct timeval values[2];
    struct utimbuf seconds;
    if (!address) return 0;
    call->times = times;
    if (format == 'T') return caller_read(call, address, times, 2 * sizeof *times) ? 0 : errno;
    if (format == 'U') {
        if (!caller_read(call, address, &seconds, sizeof seconds)) return errno;
        times[0].tv_sec = seconds.actime;
        times[1].tv_sec = seconds.modtime;
        return 0;
    }
    if (!caller_read(call, address, values, sizeof values)) return errno;
    for (size_t i = 0; i < COUNT(values); i++) {
        if (values[i].tv_usec < 0 || values[i].tv_usec >= MICROSECONDS) return EINVAL;
        times[i] = (struct timespec){values[i].tv_sec, values[i].tv_usec * 1000};
    }
    return 0;
}

static int read_value(struct call *call, uint64_t address, uint64_t size) {
    if (size > XATTR_SIZE_MAX) return E2BIG;
    void *data = arena_alloc(size, 1);
    call->value = (struct bytes){data, size};
    return !size || caller_read(call, address, data, size) ? 0 : errno;
}

static int read_link_text(struct call *call, uint64_t address) {
    call->text = caller_string(call, address);
    if (!call->text) return errno;
    return *call->text ? 0 : ENOENT;
}

static int read_attribute_name(struct call *call, uint64_t address) {
    call->text = caller_string(call, address);
    if (call->text) return 0;
    return errno == ENAMETOOLONG ? ERANGE : errno;
}

/* An address that is no path gives "". */
static int read_socket_path(const struct call *call, struct arguments *out, socklen_t size) {
    struct sockaddr_un address = {0};
    if (size <= sizeof address && !caller_read(call, out->value, &address, size)) return errno;
    out->target.text =
        text_slice(address.sun_path,
                   address.sun_family == AF_UNIX ? strnlen(address.sun_path, sizeof address.sun_path) : 0);
    return 0;
}

static int read_argument(struct call *call, char letter, uint64_t word, struct arguments *out) {
    switch (letter) {
    case 'd': out->target.directory = (int)word; return 0;
    case 'D': out->source.directory = (int)word; return 0;
    case 'f': out->target = (struct operand){(int)word, .is_descriptor = true}; return 0;
    case 'p': out->target = (struct operand){out->target.directory, .path = word}; return 0;
    case 'P': out->source = (struct operand){out->source.directory, .path = word}; return 0;
    case 'F': out->flags = (unsigned)word; return 0;
    case 'm': call->mode = (uint16_t)word; return 0;
    case 'u': call->uid = (uid_t)word; return 0;
    case 'g': call->gid = (gid_t)word; return 0;
    case 'l': call->length = (off_t)word; return 0;
    case 'b': call->buffer = word; return 0;
    case 'r': call->room = word; return 0;
    case 'M': call->mask = (unsigned)word; return 0;
    case 'w': out->flags = word & IN_DONT_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0; return 0;
    case 'A': return read_socket_path(call, out, (socklen_t)word);
    case 'a':
    case 'v': out->value = word; return 0;
    case 's': return read_value(call, out->value, word);
    case 't': return read_link_text(call, word);
    case 'n': return read_attribute_name(call, word);
    case '-': return 0;
    default: return read_times(call, letter, word);
    }
}

static enum lookup lookup_by(unsigned flags) {
    return flags & AT_SYMLINK_NOFOLLOW ? LOOKUP_FILE : LOOKUP_FOLLOW;
}

static struct target resolve_operand(const struct call *call, const struct operand *operand,
                                     enum lookup lookup, bool may_be_empty) {
    if (operand->is_descriptor)
        return caller_has_open(call, operand->directory) ? resolve_descriptor(call, operand->directory)
                                                         : (struct target){.errnum = errno};
    const char *path = operand->text ? operand->text : caller_string(call, operand->path);
    if (!path) return (struct target){.errnum = errno};
    if (*path) return resolve_target(call, operand->directory, path, lookup);
    return may_be_empty ? resolve_descriptor(call, operand->directory) : (struct target){.errnum = ENOENT};
}

static enum lookup lookup_of_open(unsigned flags) {
    if ((flags & (O_PATH | O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) return LOOKUP_NAME;
    return flags & O_NOFOLLOW ? LOOKUP_FILE : LOOKUP_FOLLOW;
}

static void resolve_operands(struct call *call, const struct arguments *arguments, unsigned at_flags) {
    unsigned flags = call->flags;
    switch (call->kind) {
    case CALL_OPEN:
        call->target = resolve_operand(call, &arguments->target, lookup_of_open(flags), false);
        return;
    case CALL_LINK:
        call->source =
            resolve_operand(call, &arguments->source, flags & AT_SYMLINK_FOLLOW ? LOOKUP_FOLLOW : LOOKUP_FILE,
                            flags & AT_EMPTY_PATH);
        break;
    case CALL_RENAME: call->source = resolve_operand(call, &arguments->source, LOOKUP_NAME, false); break;
    case CALL_MKDIR:
    case CALL_MKNOD:
    case CALL_SYMLINK:
    case CALL_UNLINK: break;
    case CALL_GETCWD: return;
    default:
        call->target =
            resolve_operand(call, &arguments->target, lookup_by(at_flags), at_flags & AT_EMPTY_PATH);
        return;
    }
    call->target = resolve_operand(call, &arguments->target, LOOKUP_NAME, false);
}

static enum guard_action action_of(const struct call *call) {
    switch (call->kind) {
    case CALL_OPEN: return call->flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? ON_WRITE : ON_READ;
    case CALL_MKDIR:
    case CALL_MKNOD:
    case CALL_SYMLINK:
    case CALL_LINK: return ON_CREATE;
    case CALL_UNLINK: return ON_REMOVE;
    case CALL_RENAME: return ON_RENAME;
    case CALL_CHDIR: return ON_READ;
    case CALL_EXEC: return ON_EXEC;
    default: return call->kind >= CALL_STAT ? ON_READ : ON_WRITE;
    }
}

static bool has_unknown_flags(const struct call *call) {
    if (call->kind != CALL_CHMOD && call->kind != CALL_CHOWN && call->kind != CALL_UTIMES) return false;
    return call->flags & ~(unsigned)(call->is_by_descriptor ? 0 : AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

static const struct signature *signature_of(const struct call *call) {
    for (size_t i = 0; i < COUNT(signatures); i++)
        if (signatures[i].number == call->notif.request.data.nr) return &signatures[i];
    return NULL;
}

struct call_glance call_glance(const struct call *call) {
    const struct signature *signature = signature_of(call);
    struct call_glance glance = {signature ? signature->kind : CALL_OPEN, AT_FDCWD, 0};
    for (int i = 0; signature && signature->arguments[i]; i++) {
        if (signature->arguments[i] == 'd') glance.directory = notif_int(&call->notif, i);
        if (signature->arguments[i] == 'p') glance.path = call->notif.request.data.args[i];
    }
    return glance;
}

static int decode(struct call *call, bool locks) {
    const struct seccomp_data *data = &call->notif.request.data;
    const struct signature *signature = signature_of(call);
    struct arguments arguments = {.target.directory = AT_FDCWD, .source.directory = AT_FDCWD};
    if (!signature) return ENOSYS;
    call->kind = signature->kind;
    for (size_t i = 0; signature->arguments[i]; i++) {
        int failure = read_argument(call, signature->arguments[i], data->args[i], &arguments);
        if (failure) return failure;
    }
    /* An attribute's flags are XATTR_ ones. */
    call->flags = call->kind == CALL_SETXATTR ? arguments.flags : arguments.flags | signature->flags;
    call->action = action_of(call);
    unsigned at_flags = call->kind == CALL_SETXATTR ? signature->flags : call->flags;
    /* This is futimens. */
    if (call->kind == CALL_UTIMES && !arguments.target.path && arguments.target.directory != AT_FDCWD)
        arguments.target.is_descriptor = true;
    call->is_by_descriptor = arguments.target.is_descriptor;
    int errnum = locks && call->action >= ON_WRITE ? grant_lock_take(call) : 0;
    if (errnum) return errnum;
    if (has_unknown_flags(call))
        call->target = (struct target){.errnum = EINVAL};
    else
        resolve_operands(call, &arguments, at_flags);
    return locks && grant_lock_begins_with(call) ? decode(call, true) : 0;
}

int call_decode(struct call *call) { return decode(call, true); }

int call_describe(struct call *call) { return decode(call, false); }
