/* Changes a directory in which jobs have been at work, and may be now. No symlink is followed. Names are
 * relative, and failures leave their cause in errno. */
#pragma once

#include "policy/spec.h"

struct job_dir {
    int fd;
    const char *path;
    const struct account *account;
};

/* An O_PATH descriptor, or -1. It makes each directory on the way, in place of whatever else has its name. */
int job_dir_open(const struct job_dir *dir, const char *name);
/* The same for the directory that holds `name`. */
int job_dir_parent(const struct job_dir *dir, const char *name);
/* Its mode is 0 if there is nothing. */
struct stat job_dir_status(const struct job_dir *dir, const char *name);
/* Sorted; none if it is not a directory. */
strings job_dir_names(const struct job_dir *dir, const char *name);
/* What exists of a pattern that may have wildcards in any component. */
strings job_dir_glob(const struct job_dir *dir, const char *pattern);
/* The text of a symlink, or NULL. */
const char *job_dir_link_text(const struct job_dir *dir, const char *name);
/* A regular file of at most MAX_SETTINGS_BYTES. */
MUST_USE bool job_dir_read(const struct job_dir *dir, const char *name, struct buffer *out);
/* A .json or .toml file; NULL if it is absent or malformed. */
struct json_object *job_dir_read_settings(const struct job_dir *dir, const char *name);

/* These replace what is there atomically, unless it is a directory. */
MUST_USE bool job_dir_write(const struct job_dir *dir, const char *name, const void *data, size_t length,
                            mode_t mode);
MUST_USE bool job_dir_write_text(const struct job_dir *dir, const char *name, const char *text);
MUST_USE bool job_dir_link(const struct job_dir *dir, const char *name, const char *text);
/* True if nothing has the name afterwards. */
MUST_USE bool job_dir_remove(const struct job_dir *dir, const char *name);
