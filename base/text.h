#pragma once

#include "base/arena.h"
#include "base/macros.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef VEC(const char *) strings;

/* Growing bytes that are always NUL-terminated; zeroed is empty. */
struct buffer {
    char *data;
    size_t length, capacity;
};

void buffer_grow(struct buffer *buffer, size_t more);

/* Inline, because JSON is written a few bytes at a time. */
static inline void buffer_add(struct buffer *buffer, const void *data, size_t length) {
    if (!buffer->data || buffer->capacity - buffer->length <= length) buffer_grow(buffer, length);
    if (length) memcpy(buffer->data + buffer->length, data, length);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF(2);
static inline const char *buffer_text(const struct buffer *buffer) {
    return buffer->data ? buffer->data : "";
}

char *text_slice(const char *text, size_t length);
char *text_format(const char *format, ...) PRINTF(1);
char *text_vformat(const char *format, va_list args) __attribute__((format(printf, 1, 0)));
char *text_trim(const char *text);
char *text_replace(const char *text, const char *old, const char *new);
/* Empty fields are dropped. */
strings text_split(const char *text, char separator);
/* Decodes the first character. Returns its length, or 0 if it is not UTF-8. */
size_t text_character(const char *text, uint32_t *out);
/* The number of bytes before the first NUL or the first sequence that is not UTF-8. */
size_t text_utf8_span(const char *text);
/* A file's content without any byte order mark, or NULL if it is not UTF-8 or holds a NUL. `data[length]`
 * must be a NUL. */
const char *text_from_utf8(const char *data, size_t length);
/* What to tell the user when that fails, after naming the file. */
#define NOT_UTF8 "it is not UTF-8 text; save it as UTF-8"
/* Safe on a terminal and valid UTF-8: controls, direction overrides and stray bytes become \xNN. */
const char *text_printable(const char *text);

/* In single quotes, with each inside written as `quote`. */
const char *text_quoted(const char *text, const char *quote);
/* Quoted only if it has to be. */
const char *text_for_shell(const char *text);

static inline bool text_equal(const char *a, const char *b) { return strcmp(a, b) == 0; }
/* What follows `prefix`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* FNV-1a. */
uint32_t text_hash(const char *text);

void strings_sort_unique(strings *list);
bool strings_contain(const strings *list, const char *text);
const char *strings_join(const strings *list, const char *separator);

/* Word lists end with NULL. */
int words_find(const char *const *words, const char *text);
const char *words_join(const char *const *words);
/* The word with the fewest edits from `text`. */
const char *words_nearest(const char *const *words, const char *text);
/* That word, if it is near enough to be what was meant; otherwise NULL. */
const char *words_misspelt(const char *const *words, const char *text);
