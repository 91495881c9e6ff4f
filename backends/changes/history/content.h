/* The contents that an entry of the history keeps, as files of any size. These leave the cause in errno, and
 * follow no symlink. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <sys/types.h>

/* Gives it the permissions of `mode`. */
bool content_set_mode(int directory, const char *name, mode_t mode);
/* To read. A file of ours whose mode forbids that is opened all the same. */
int content_open(int directory, const char *name);
/* By reflink if the file system can. Holes stay holes. */
MUST_USE bool content_copy(int from, int to);
/* As far as the caller may set them. */
void content_copy_attributes(int from, int to);
/* Makes the file `object` with that content and its extended attributes, or replaces it. With `may_link` it
 * is a hard link where it can be. */
MUST_USE bool content_save(int directory, const char *name, const char *object, bool may_link);
/* False also if either cannot be read. */
bool content_equal(int directory, const char *name, const char *object);
/* Whether the file holds the object's first bytes and no others, as a copy that was cut short does. */
bool content_is_start(int directory, const char *name, const char *object);
/* These compare, or make the same, a file's and an object's `user.` attributes and ACL. */
bool content_attributes_equal(int directory, const char *name, const char *object);
void content_restore_attributes(int directory, const char *name, const char *object);
