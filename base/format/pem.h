/* Certificates in PEM files. */
#pragma once

#include "base/format/codec.h"

enum { MAX_PEM_BYTES = 8 << 20 };

/* Adds each certificate of a file as a PEM block. Whatever else the file holds is left out, keys included.
 * Returns false with errno set if it cannot be read, and with EILSEQ if it is not UTF-8. */
MUST_USE bool pem_read(const char *path, strings *out);
/* Describes the errno of pem_read to the user. `cure` is for an error that has no cure of its own. */
const char *pem_problem(int errnum, const char *cure);
/* As pem_read, for a text. */
void pem_find(const char *text, strings *out);
/* The DER of one such block; empty if it is damaged. */
struct bytes pem_decode(const char *block);
