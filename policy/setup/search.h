/* What the parts of a search for the user's set-up share. */
#pragma once

#include "policy/setup/setup.h"

struct search {
    const struct setup_request *request;
    const struct host_env *host_env;
    const struct toolchain_entry *entry; /* the one that is being applied, or NULL */
    struct setup *out;
    strings marked;      /* NAME=PREFIX, for each prefix in which an entry's marker was found */
    bool saw_secret_url; /* in the entry's settings */
    strings seen;        /* directories of programs */
};

struct setup_item *search_add(struct search *search, enum setup_item_kind kind, const char *name,
                              const char *value);
/* Replaces a leading `~` and each ${NAME}: a variable of the host's, or else one of the entry's locations.
 * NULL if one has no value. A name with a dot is the tool's own, and stays. */
const char *search_expand(const struct search *search, const char *text);
/* The existing paths that a text of an entry stands for. It may hold wildcards. */
strings search_paths(const struct search *search, const char *text);
/* A directory that holds much besides any one toolchain, such as a home or /opt. */
bool search_is_shared(const struct search *search, const char *path);
/* Whether a job could have written the file, or a link on the way to it. */
bool search_is_writable(const struct search *search, const struct resolved_path *resolved);
/* Grants a path. Returns it resolved, or NULL if it is a system path or must not be granted. */
const struct resolved_path *search_grant(struct search *search, const char *path);
