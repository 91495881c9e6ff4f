/* The files in which change sets and their stores are kept. Each is the bytes "aasm", the format's version as
 * a 32-bit number, and then one value in the encoding of base/format/codec.h. */
#pragma once

#include "base/format/codec.h"

enum { STORED_VERSION = 1, MAX_STORED_BYTES = 32 << 20 };

/* Codes a value in either direction. When decoding, it marks a value that is not valid as damaged. */
typedef void stored_layout(struct codec *codec, void *value);

struct bytes stored_encode(stored_layout *layout, const void *value);
/* `value` must start zeroed, and then points into `bytes`. */
MUST_USE bool stored_decode(struct bytes bytes, stored_layout *layout, void *value, struct error *err);

/* If there is no such file, `value` stays as it is. */
MUST_USE bool stored_read(int directory, const char *name, stored_layout *layout, void *value,
                          struct error *err);
/* Atomic. More than MAX_STORED_BYTES is EFBIG. */
MUST_USE bool stored_write(int directory, const char *name, stored_layout *layout, const void *value,
                           struct error *err);

void code_flag(struct codec *codec, bool *flag);
/* Only a clean, absolute path with no `..` decodes, and not `/` itself. */
void code_path(struct codec *codec, const char **path);
