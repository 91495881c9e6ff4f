/* The parts of aasm-git. */
#pragma once

#include "backends/changes/git_protocol.h"

#include <git2.h>

struct repository {
    const char *worktree;
    int worktree_fd;
    git_repository *git;
    git_index *index;
    struct timespec index_written;
    bool tracks_modes; /* core.fileMode */
};

/* From here on the process can only read what the request names, and write to its open descriptors. */
MUST_USE bool confine_to(const struct git_request *request, struct error *err);

/* Sets `err` from libgit2's last error, and returns false. */
bool libgit2_failed(const char *what, struct error *err);
/* What these open lasts until the process exits. */
MUST_USE bool repository_open(const struct git_query *query, struct repository *out, struct error *err);
/* A missing file is an empty index. */
MUST_USE bool repository_read_index(const char *path, git_index **out, struct timespec *written,
                                    struct error *err);
/* `*out` is NULL if HEAD is unborn. */
MUST_USE bool repository_head_tree(const struct repository *repository, git_tree **out, struct error *err);

/* Each appends its answer to `out`. */
MUST_USE bool answer_differing(const struct git_request *request, struct buffer *out, struct error *err);
MUST_USE bool answer_indexed_blob(const struct git_request *request, struct buffer *out, struct error *err);
MUST_USE bool answer_status(const struct git_request *request, struct buffer *out, struct error *err);
MUST_USE bool answer_ignored(const struct git_request *request, struct buffer *out, struct error *err);
MUST_USE bool answer_hunks(const struct git_request *request, struct buffer *out, struct error *err);
