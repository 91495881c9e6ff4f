#include "base/arena.h"

#include "base/macros.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Small objects share a block, except where a sanitizer has to see the end of each. */
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { SHARED_BYTES = 0 };
#else
enum { SHARED_BYTES = 16 << 10 };
#endif

struct block {
    struct block *next;
    max_align_t data[];
};

static struct block *blocks;
static char *spare;
static size_t spare_bytes;

void arena_exhausted(void) {
    fputs("aasm: error: out of memory\n", stderr);
    _exit(STATUS_REFUSED);
}

static void *new_block(size_t bytes) {
    struct block *block = bytes <= SIZE_MAX - sizeof *block ? calloc(1, sizeof *block + bytes) : NULL;
    if (!block) arena_exhausted();
    block->next = blocks;
    blocks = block;
    return block->data;
}

void *arena_alloc(size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes)) arena_exhausted();
    if (!SHARED_BYTES || bytes > SHARED_BYTES / 8) return new_block(bytes);
    bytes = (bytes + _Alignof(max_align_t) - !!bytes) & -_Alignof(max_align_t);
    if (bytes > spare_bytes) spare = new_block(spare_bytes = SHARED_BYTES);
    spare_bytes -= bytes;
    return (spare += bytes) - bytes;
}

void arena_release_all(void) {
    spare_bytes = 0;
    while (blocks) {
        struct block *next = blocks->next;
        free(blocks);
        blocks = next;
    }
}

void *arena_reserve(void *items, size_t count, size_t *capacity, size_t size) {
    if (items && count < *capacity) return items;
    *capacity = count < 4 ? 4 : count * 2;
    void *grown = arena_alloc(*capacity, size);
    if (items) memcpy(grown, items, count * size);
    return grown;
}
