/* What the file mediator sees of the paths that a program changes, as it happens. It is appended to, so a
 * kill loses at most the record that was being written. */
#pragma once

#include "base/format/codec.h"

#include <sys/stat.h>

enum log_kind {
    LOG_BEFORE,     /* a call is about to change the path. The first of these has its state before the run */
    LOG_AFTER,      /* the call has been made */
    LOG_OPENED,     /* the program can write the inode from now on */
    LOG_CLOSED,     /* it no longer can */
    LOG_FOREIGN,    /* something else has written the inode */
    LOG_UNFOLLOWED, /* the program can change the inode by a name that is not logged */
};

/* In a record's `object`: no content was to be saved; or it may change, but has not been kept. */
enum { NO_OBJECT = 0 };
#define OBJECT_NOT_KEPT UINT32_MAX

/* Zeroed is absent. */
struct file_mark {
    uint64_t device, inode, size;
    uint64_t index_entries; /* see git_index_entries_hash */
    struct timespec modified, changed;
    uint32_t mode, uid, gid, links;
};

struct log_record {
    uint32_t kind, object;
    struct file_mark mark;
    const char *path, *link; /* "" for a record about an inode; the second also unless it is a symlink */
};

struct file_mark file_mark_of(const struct stat *status);
/* Follows no symlink in the last component. Leaves the cause in errno. `*link` is "" unless it is a symlink.
 */
MUST_USE bool file_mark_read(int directory, const char *name, struct file_mark *out, const char **link);
void code_log_record(struct codec *codec, struct log_record *record);

/* How the content of a file is to be saved. */
enum save_method {
    SAVE_COPY,
    SAVE_LINK,    /* its only name is about to go, so a hard link will do */
    SAVE_UNSHARE, /* an object that was linked has to become a copy after all */
};
