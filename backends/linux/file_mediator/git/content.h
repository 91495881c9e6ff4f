/* Whether the host's git can safely read what a job has written to one of git's files. */
#pragma once

#include "backends/linux/file_mediator/judge.h"

enum { MAX_INDEX_BYTES = 1 << 30 };

/* Both contents are followed by a NUL. `before` is the host's, and is empty for a new file. */
struct content {
    const char *path;
    const struct judgement *judgement;
    const struct assumption *assumption; /* may be NULL */
    struct bytes before, after;
};

/* NULL, or why not. Where the content names a directory, no symlink may take its place from then on. */
const char *git_content_problem(const struct content *content);
/* Reads a file of that kind. Returns NULL, or why it cannot be. */
const char *git_content_read(int fd, enum git_file_kind kind, struct bytes *out);
/* The same by a real path. An absent file is empty. */
const char *git_content_read_path(const char *path, enum git_file_kind kind, struct bytes *out);
/* The size of an object's id in a git directory, by its config. */
size_t git_hash_bytes(const char *git_dir, const struct assumption *assumption);
