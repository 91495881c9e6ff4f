/* The keys that a job may change in a repository's config. None makes git run a program or read other config.
 */
#pragma once

#include "base/format/git_config.h"

enum git_key_kind {
    GIT_KEY_UNLISTED,
    GIT_KEY_LISTED,   /* with any value */
    GIT_KEY_URL,      /* its value is a URL, or a remote's name that git would try as one */
    GIT_KEY_WORKTREE, /* its value is where git writes the files that it checks out */
    GIT_KEY_UPDATE_MODE,
};

enum git_key_kind git_key_kind(const char *key);
/* Whether it names no remote helper, and cannot be taken for an option. */
bool git_url_is_plain(const char *url);
bool git_update_mode_is_plain(const char *value);
/* Whether git has it built in. Any other is run as git-merge-NAME. */
bool git_strategy_is_plain(const char *name);
