/* Questions about a repository's index and objects. aasm-git answers them with libgit2, confined to reading
 * `worktree` and `git_directories`, since a job wrote what it parses. */
#pragma once

#include "base/error.h"
#include "base/format/codec.h"
#include "base/text.h"
#include "policy/host/host_env.h"

struct git_query {
    const char *worktree, *git_dir; /* real paths */
    strings git_directories;
};

const char *git_client_program(void);
/* For the work tree whose top is `project`. `*ignore` gets the user's global patterns, or NULL. False if it
 * is none. */
MUST_USE bool git_query_of(const struct host_env *host_env, const char *project, struct git_query *out,
                           const char **ignore);

/* The absolute paths whose entry in HEAD or in the index differs from the file in the work tree. It considers
 * those in `always`, and those whose entry differs from their entry in `old_index`, which is a descriptor of
 * an earlier index, or -1 for an empty one. A directory in `always` stands for all beneath it. A path that
 * neither HEAD nor either index has never differs. No filter is run, nor are line ends converted. */
MUST_USE bool git_client_differing(const struct git_query *query, int old_index, const strings *always,
                                   strings *out, struct error *err);

/* A memfd with the blob that the index has for `path`, if that entry's size, inode and times equal the file's
 * to the nanosecond and the blob has that size; otherwise -1. The file itself is never read. */
int git_client_indexed_blob(const struct git_query *query, const char *path);

struct git_status {
    const char *commit; /* of HEAD; "" if that is unborn */
    uint32_t is_dirty;  /* a file differs from HEAD or the index, or is untracked and not ignored */
};

/* `ignore` has patterns beside the repository's own, or is NULL. The repository's config is not read. */
MUST_USE bool git_client_status(const struct git_query *query, const char *ignore, struct git_status *out,
                                struct error *err);

/* The outermost of those directories, which are in the order of path_compare, that git ignores and tracks
 * nothing in. */
MUST_USE bool git_client_ignored(const struct git_query *query, const char *ignore,
                                 const strings *directories, strings *out, struct error *err);

/* One side of a comparison: the file `object`, or if that is NULL or "", the text `literal`. */
struct git_text {
    const char *object, *literal;
};
typedef VEC(struct git_text) git_texts;

/* What follows the header in one file's patch. */
struct git_hunks {
    const char *old_id, *new_id; /* of the blobs */
    uint32_t is_binary, added, removed;
    struct bytes text; /* the hunks, or from "GIT binary patch" on; empty if the sides are equal */
};
typedef VEC(struct git_hunks) git_hunks_list;

/* Compares each two of `texts`, the old before the new. It reads only the directory `objects`, which is a
 * real path, and needs no repository. */
MUST_USE bool git_client_hunks(const char *objects, const git_texts *texts, git_hunks_list *out,
                               struct error *err);
