/* What git on the host would run or read config from, beyond the files that have the same name in every git
 * directory. Paths are absolute, and may lead through symlinks. */
#pragma once

#include "policy/host/git_settings.h"

struct linked_worktree {
    const char *record;  /* its directory in `worktrees` */
    const char *pointer; /* its .git file; NULL if the record names none */
};

struct git_control {
    strings protected; /* included files, hook directories, scripts, and hooks that are links */
    strings relative;  /* the same from the user's config, relative to every work tree and git directory */
    strings pointers;  /* files that say where git's directories are */
    strings targets;   /* directories that a pointer or a remote leads to */
    strings fixed;     /* the config files and hook directories that have a fixed name */
    strings worktree_lists; /* each repository's `worktrees` directory */
    VEC(struct linked_worktree) worktrees;
    size_t repositories;
};

/* Adds a repository with its submodules and worktrees. `worktree` is NULL if it has none. */
void git_control_add_repository(struct git_reader *reader, const char *worktree, const char *git_dir,
                                struct git_control *out);
/* Adds the repository that git would find at `directory` itself, if there is one. */
void git_control_add_directory(struct git_reader *reader, const char *directory, struct git_control *out);
void git_control_add_user(struct git_reader *reader, const struct git_settings *settings,
                          struct git_control *out);
/* The directory that holds the config, the hooks and the objects of `git_dir`. */
const char *git_common_directory(struct git_reader *reader, const char *git_dir);
