/* Finds and reads the user's own files of a tool, on the host. */
#pragma once

#include "policy/spec.h"

struct sources {
    struct spec *spec;
    const struct tool *tool;
    const struct host_env *host_env;
    struct diagnostics *found;
};

/* The directory that the user has put in `state_env`, if `path` is in the one that it stands for; or NULL. */
const char *sources_moved_to(const struct sources *sources, const char *path);
/* Where the user keeps a path of the tool's state. */
const char *sources_path(const struct sources *sources, const char *path);
/* The paths that a pattern stands for. Its last component may have wildcards, which match no leading dot. */
strings sources_expand(const struct sources *sources, const char *pattern);
/* A symlink on the way that a job could have made; or NULL. */
const struct link *sources_suspect_link(const struct sources *sources, const struct resolved_path *resolved);
bool sources_is_credential(const struct sources *sources, const char *real);
/* False if `path` is absent or denied, or after an error. */
MUST_USE bool sources_resolve(const struct sources *sources, const char *path, struct resolved_path *out);
/* Opens a regular file for reading, by a path with no symlink in it; or returns -1. */
int sources_open(int directory, const char *path);
/* The UTF-8 text of such a file, or NULL. */
const char *sources_text(int directory, const char *path, struct error *err);
/* For the terminal and the report. */
void sources_warn(const struct sources *sources, const char *format, ...) PRINTF(2);
