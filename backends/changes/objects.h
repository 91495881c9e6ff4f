/* The contents of files, in a directory where each is named by its SHA-256. These functions leave the cause
 * in errno. */
#pragma once

#include "base/format/codec.h"

enum { MAX_OBJECT_BYTES = 64 << 20 };

/* Reads a regular file from its start. More than MAX_OBJECT_BYTES is EFBIG. */
MUST_USE bool object_read_file(int fd, struct bytes *out);
MUST_USE bool object_put(int objects, const char *digest, struct bytes content);
/* EBADMSG if the content does not have that digest. */
MUST_USE bool object_get(int objects, const char *digest, struct bytes *out);
/* Removes every object but those in `digests`, which it sorts. */
void objects_keep_only(int objects, strings *digests);
