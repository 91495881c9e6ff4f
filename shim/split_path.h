/* A path in two parts, which avoids copying them together. A compiler looks up tens of thousands of missing
 * names, so the path is read a word at a time, but never past its end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct split_path {
    const char *start, *rest;
    uint32_t start_length, length;
};

enum { WORD_BYTES = sizeof(uint64_t) };

#define INLINE static inline __attribute__((always_inline))

INLINE char split_path_at(const struct split_path *text, uint32_t index) {
    return (char)(index < text->start_length ? text->start[index] : text->rest[index - text->start_length]);
}

INLINE uint64_t word_at(const char *bytes) {
    uint64_t word = 0;
    __builtin_memcpy(&word, bytes, sizeof word);
    return word;
}

/* Compares from the end, where paths tend to differ. */
INLINE bool same_bytes(const char *a, const char *b, uint32_t length) {
    for (; length >= WORD_BYTES; length -= WORD_BYTES)
        if (word_at(a + length - WORD_BYTES) != word_at(b + length - WORD_BYTES)) return false;
    while (length--)
        if (a[length] != b[length]) return false;
    return true;
}

/* `length` is at most the text's. */
INLINE bool split_path_starts_with(const struct split_path *text, const char *bytes, uint32_t length) {
    uint32_t first = length < text->start_length ? length : text->start_length;
    return same_bytes(text->rest, bytes + first, length - first) && same_bytes(text->start, bytes, first);
}

INLINE uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

INLINE uint64_t mix_bytes(uint64_t hash, const char *bytes, uint32_t length) {
    uint64_t last = 0;
    for (; length >= WORD_BYTES; length -= WORD_BYTES) hash = mix(hash, word_at(bytes + length - WORD_BYTES));
    while (length--) last = last << 8 | (unsigned char)bytes[length];
    return mix(hash, last);
}

/* The hash depends on where the path is split. The supervisor merges the duplicates that result. */
INLINE uint32_t split_path_hash(const struct split_path *text, uint32_t seed) {
    return (uint32_t)mix_bytes(mix_bytes(seed, text->start, text->start_length), text->rest,
                               text->length - text->start_length);
}
