/* A system call that names a file, with its arguments read and its paths resolved. What it points to, and its
 * descriptors, last as long as the current arena. */
#pragma once

#include "backends/linux/file_mediator/protocol.h"
#include "backends/linux/seccomp/notif.h"

#include <sys/stat.h>

/* A handler returns 0, an errno, or one of these. After the last it is run again, outside the Landlock domain
 * that the caller has added. */
enum { CONTINUE = -1, ANSWERED = -2, LEAVE_DOMAIN = -3 };

enum call_kind {
    CALL_OPEN,
    CALL_TRUNCATE,
    CALL_MKDIR,
    CALL_MKNOD,
    CALL_SYMLINK,
    CALL_LINK,
    CALL_UNLINK,
    CALL_RENAME,
    CALL_CHMOD,
    CALL_CHOWN,
    CALL_UTIMES,
    CALL_SETXATTR,
    CALL_REMOVEXATTR,
    CALL_CHDIR,
    CALL_EXEC,
    /* The rest are trapped only for redirected paths. Those up to CALL_READLINK are frequent. */
    CALL_STAT,
    CALL_STATX,
    CALL_ACCESS,
    CALL_READLINK,
    CALL_STATFS,
    CALL_GETXATTR,
    CALL_LISTXATTR,
    CALL_GETCWD,
    CALL_BIND,
    CALL_CONNECT,
    CALL_WATCH,
};

/* What a path leads to. */
struct target {
    int errnum;         /* if the directory that holds it could not be reached; nothing else is then set */
    bool is_too_deep;   /* the error is only that a real path in a mediated directory exceeds PATH_MAX */
    const char *path;   /* real; NULL for what has no name, such as a pipe */
    int directory;      /* that holds it; -1 if it was reached by a descriptor, or by `.` or `..` */
    const char *name;   /* in `directory`, with any trailing slash */
    int file;           /* O_PATH; -1 if it is absent, or if the call is about the name */
    struct stat status; /* its mode is 0 if it is absent */
    bool deleted;       /* `path` is the name that it had */
    bool foreign;       /* `path` is its name outside the sandbox */
    bool is_reopened;   /* it was reached through a descriptor's link in /proc */
    bool redirected;    /* the kernel would not get there by the caller's path. Set on failure too */
    strings links;      /* the real paths of the symlinks on the way */
    struct view *view;  /* set by views_enter, if it is the top of a view */
};

struct call {
    struct notif notif;
    enum call_kind kind;
    enum guard_action action;
    struct target target, source; /* the second is a link's or a rename's */
    bool is_by_descriptor;        /* as fchmod is, and fchmodat with an empty path is not */
    unsigned flags;
    mode_t mode;
    uid_t uid;
    gid_t gid;
    off_t length;
    const char *text; /* a symlink's, or an attribute's name */
    struct bytes value;
    const struct timespec *times;          /* NULL is now */
    uint64_t buffer, room;                 /* for a result, in the caller's memory */
    unsigned mask;                         /* statx's */
    size_t landlock_domain;                /* that the caller has added itself; 0 if none */
    const struct credentials *credentials; /* the caller's; NULL while they can only be init's own */
};

/* What a call's registers say of its target. */
struct call_glance {
    enum call_kind kind;
    int directory;
    uint64_t path;
};
struct call_glance call_glance(const struct call *call);

/* Fills in all but `notif`, and takes the grant lock before it resolves the paths of a change. Returns 0, or
 * the errno of an argument that is no path. */
int call_decode(struct call *call);
/* The same without the lock, for a caller that decides nothing by the result. */
int call_describe(struct call *call);
