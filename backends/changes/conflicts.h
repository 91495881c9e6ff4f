/* Compares a change set with the host. `absent` lists paths that count as absent whatever is there. */
#pragma once

#include "backends/changes/change_set.h"

#define CONFLICTS(X)                                                                                         \
    X(CONFLICT_NONE, NULL, NULL)                                                                             \
    X(CONFLICT_CHANGED, "host_changed", "the host has changed it since")                                     \
    X(CONFLICT_UNREADABLE, "unreadable", "the host's version cannot be read")                                \
    X(CONFLICT_NOT_EMPTY, "not_empty", "the directory has entries that would stay")                          \
    X(CONFLICT_NO_PARENT, "no_parent", "its directory is gone")                                              \
    X(CONFLICT_GIT_DIRECTORY, "git_directory",                                                               \
      "with what the host has beside it, it would be part of an unchecked git directory")                    \
    X(CONFLICT_REPOSITORY, "repository", "the host has used that repository since, so all of it stays")      \
    X(CONFLICT_SUPERSEDED, "superseded", "a later version was written without it")

enum conflict { CONFLICTS(AS_ENUM) };

const char *conflict_token(enum conflict conflict);
const char *conflict_reason(enum conflict conflict);

struct file_state host_state(const char *path, const strings *absent);
/* Whether the host's state already is what the change leads to. */
bool change_is_done(const struct change *change, const struct file_state *host);
/* Adds to `found` the directories that would not be empty, and the paths that would lack theirs. Dropped
 * changes are not to be made. */
void conflicts_check_directories(const change_set *set, const strings *absent, enum conflict *found);
/* For each change, what keeps it from being applied together with the others. Of several changes of one path,
 * only the latest can be. */
enum conflict *conflicts_find(const change_set *set, const strings *absent);
