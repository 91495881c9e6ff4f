/* Certificates in PEM files. */
#pragma once

#include "base/format/codec.h"

enum { MAX_PEM_BYTES = 8 << 20 };

/* Each certificate of a file, as a block of its own. Whatever else the file holds is left out, keys included.
 * False, with errno set, if it cannot be read. */
MUST_USE bool pem_read(const char *path, strings *out);
/* The same for a text, which may be NULL. */
void pem_find(const char *text, strings *out);
/* The DER of one such block; empty if it is damaged. */
struct bytes pem_decode(const char *block);
