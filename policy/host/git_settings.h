/* Reads git's config files from the host, with all that they include. */
#pragma once

#include "base/format/git_config.h"
#include "policy/host/host_env.h"

/* Reaching any of these is a problem, since what lies beyond could name hooks. */
enum { MAX_CONFIG_FILES = 256, MAX_SUBMODULE_DEPTH = 16, MAX_GIT_DIRECTORIES = 1024 };

struct git_reader {
    const struct host_env *host_env;
    const char *git_dir; /* for `includeIf "gitdir:"`; NULL outside a repository */
    const char *problem; /* the first, with its cure; or NULL */
    bool waits; /* for a lease, which a running sandbox holds on a file while its program writes it */
    /* Among the repositories' config files that were read. */
    strings with_secrets, included;
};

struct git_settings {
    bool of_user;        /* git skips a file of the user's that it may not read */
    git_entries entries; /* those that apply now, as far as a `gitdir:` condition can tell */
    git_entries all;     /* also those behind any condition, since a job can make one hold */
    strings files;       /* behind any condition too, and whether or not they exist */
};

void git_note_problem(struct git_reader *reader, const char *format, ...) PRINTF(2);
/* Adds `file`, which may be NULL, to `out`. */
void git_read_settings(struct git_reader *reader, const char *file, struct git_settings *out);
/* The real path that a one-line file points at, or NULL. */
const char *git_follow_pointer(struct git_reader *reader, const char *directory, const char *name,
                               const char *prefix);
/* The real path of core.worktree, or NULL. */
const char *git_configured_worktree(struct git_reader *reader, const char *git_dir);
