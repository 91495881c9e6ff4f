/* The names in a git directory that make git on the host run a program, read config or write elsewhere. From
 * gitrepository-layout(5), and git's setup.c, sequencer.c and read-cache.c. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A state of the files that is yet to come about. */
struct assumption {
    const char *from, *to; /* a directory has been renamed; or NULL */
    const char *arrived;   /* this path exists; or NULL */
};

/* Git takes any directory for its own that has HEAD, and either objects and refs, or commondir. A socket will
 * do for objects or refs, and bind is not mediated, so HEAD alone is enough to guard config and hooks. */
enum git_likeness { GIT_UNLIKE, GIT_LIKE_BY_HEAD, GIT_LIKE_WHOLLY };

/* From GIT_FILE_CONFIG on, a file is shared with the host, and its content is checked. */
enum git_file_kind {
    GIT_FILE_OTHER,
    GIT_FILE_RUN, /* a hook, or a remote in the old format */
    GIT_FILE_CONFIG,
    GIT_FILE_POINTER, /* .git */
    GIT_FILE_COMMONDIR,
    GIT_FILE_BACK_POINTER, /* a worktree's gitdir */
    GIT_FILE_ALTERNATES,
    GIT_FILE_TODO,
    GIT_FILE_STRATEGY,
    GIT_FILE_SEQUENCER_OPTIONS,
    GIT_FILE_INDEX,
    GIT_FILE_DIRECTORY, /* one that holds such files, and so may be nothing else */
};

struct git_file {
    enum git_file_kind kind;
    const char *git_dir; /* for a pointer, the work tree */
    const char *root;    /* of GIT_FILE_RUN: the entry of the hooks directory that holds it */
};

/* `assumption` may be NULL in each. */
const char *assumption_current_path(const struct assumption *assumption, const char *path);
enum git_likeness git_likeness(const char *directory, const struct assumption *assumption);
struct git_file git_classify(const char *path, mode_t type, const struct assumption *assumption);
/* Git writes many of its files in place, with text that a job can supply. `link` may be NULL. */
bool git_allows_symlink(const char *path, const char *link, const struct assumption *assumption);
/* Whether it is a git directory, or the hooks directory of one. */
bool git_reads_directory(const char *directory);
/* The name that makes a directory more like git's, if the last component of `path` is one; or NULL. */
const char *git_signature_name(const char *path);
/* The common directory, if `directory` is a worktree's record in one; or NULL. */
const char *git_common_of_record(const char *directory, const struct assumption *assumption);
