/* What is at one path: its kind, mode, and content or link text. No function here follows a symlink. */
#pragma once

#include "base/format/codec.h"

#include <sys/stat.h>

/* Set-id bits are no part of a held state. */
enum { STATE_PERMISSIONS = S_ISVTX | ACCESSPERMS, MODE_UNREADABLE = S_IFMT };

/* What the history keeps beside a state. */
struct file_identity {
    uint64_t inode, index_entries; /* as in a struct file_mark */
    uint32_t uid, gid;
};

/* Zeroed is absent. */
struct file_state {
    uint32_t mode;
    uint64_t size;            /* of a regular file */
    const char *content;      /* a regular file's SHA-256 in hex, or a symlink's text */
    struct timespec modified; /* kept in copies, but never compared */
    struct file_identity identity;
    const char *linked_to; /* in the history, for a file with several names: the same one of them for all */
};

bool file_state_equal(const struct file_state *a, const struct file_state *b);
/* Whether a change set can hold this kind: a regular file, a symlink or a directory. */
static inline bool mode_is_storable(mode_t mode) { return S_ISREG(mode) || S_ISLNK(mode) || S_ISDIR(mode); }

/* Also saves a regular file's content in `objects`, unless that is -1. Leaves the cause in errno. */
MUST_USE bool file_state_read(int parent, const char *name, int objects, struct file_state *out);
/* A path that leads through a symlink is absent. On any other failure the mode is MODE_UNREADABLE. */
struct file_state file_state_at(const char *path);

/* An O_PATH descriptor of the directory that holds `path`, or -1. With a `root` other than AT_FDCWD, `path`
 * is taken as if that were `/`. Where a symlink or a file is in the way, errno is ENOENT. */
int open_parent(int root, const char *path);

void code_file_state(struct codec *codec, struct file_state *state);
