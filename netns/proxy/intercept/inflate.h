/* Decodes the content codings gzip and deflate, by zlib. */
#pragma once

#include "base/format/codec.h"

struct inflater;

/* NULL if memory has run out. */
struct inflater *inflater_create(void);
/* Accepts NULL. */
void inflater_free(struct inflater *inflater);
/* Takes from the front of `input`, and writes at most `*length` bytes, which it sets to how many it wrote.
 * False if the data is damaged. */
MUST_USE bool inflater_step(struct inflater *inflater, struct bytes *input, char *out, size_t *length);
/* Whether the input so far ends where a stream does. */
bool inflater_is_whole(const struct inflater *inflater);
