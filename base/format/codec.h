/* Carries a value between two of our programs. One description of its layout serves both directions, so they
 * cannot drift apart. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <stdint.h>

enum { MAX_SEALED_BYTES = 32 << 20 };

struct bytes {
    const void *data;
    size_t length;
};

/* Decoded bytes and texts point into the input. */
struct codec {
    struct buffer *output; /* NULL when decoding */
    struct bytes input;
    bool damaged;
};

/* Copies the bytes of a value that holds no pointer. */
void code_plain(struct codec *codec, void *value, size_t size);
void code_number(struct codec *codec, uint32_t *number);
/* Marks the input as damaged if its writer had another `revision`. */
void code_revision(struct codec *codec, uint32_t revision);
void code_bytes(struct codec *codec, struct bytes *bytes);
/* NULL comes back as "". */
void code_text(struct codec *codec, const char **text);
/* When decoding, makes room for the elements and for a NULL after them. */
void *code_count(struct codec *codec, void *items, size_t *count, size_t size);
/* Whether decoding used all of the input, and no more. */
MUST_USE bool codec_finish(const struct codec *codec, struct error *err);

#define CODE_EACH(codec, vec, code)                                                                          \
    do {                                                                                                     \
        (vec)->items = code_count(codec, (vec)->items, &(vec)->count, sizeof(__typeof__(*(vec)->items)));    \
        EACH (item, vec) code(codec, item);                                                                  \
    } while (0)

/* A memfd that can no longer change, or -1. */
int bytes_seal(struct bytes bytes);
/* The bytes last as long as the current arena. */
MUST_USE bool bytes_unseal(int fd, struct bytes *out, struct error *err);
