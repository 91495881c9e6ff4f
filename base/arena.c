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

struct arena_block {
    struct arena_block *next;
    max_align_t data[];
};

struct arena_cleanup {
    struct arena_cleanup *next;
    void (*release)(void *object);
    void *object;
};

static struct arena process_arena;
static _Thread_local struct arena *current = &process_arena;

void arena_exhausted(void) {
    fputs("aasm: error: out of memory\n", stderr);
    _exit(STATUS_REFUSED);
}

static void *new_block(size_t bytes) {
    struct arena_block *block = bytes <= SIZE_MAX - sizeof *block ? calloc(1, sizeof *block + bytes) : NULL;
    if (!block) arena_exhausted();
    block->next = current->blocks;
    current->blocks = block;
    return block->data;
}

void *arena_alloc(size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes)) arena_exhausted();
    if (!SHARED_BYTES || bytes > SHARED_BYTES / 8) return new_block(bytes);
    bytes = (bytes + _Alignof(max_align_t) - !!bytes) & -_Alignof(max_align_t);
    if (bytes > current->spare_bytes) current->spare = new_block(current->spare_bytes = SHARED_BYTES);
    current->spare_bytes -= bytes;
    return (current->spare += bytes) - bytes;
}

void arena_on_free(void (*release)(void *object), void *object) {
    struct arena_cleanup *cleanup = NEW(struct arena_cleanup);
    *cleanup = (struct arena_cleanup){current->cleanups, release, object};
    current->cleanups = cleanup;
}

void arena_free(struct arena *arena) {
    if (!arena) arena = &process_arena;
    for (const struct arena_cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->object);
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    *arena = (struct arena){0};
}

struct arena *arena_use(struct arena *arena) {
    struct arena *outer = current;
    current = arena ? arena : &process_arena;
    return outer;
}

void *arena_reserve(void *items, size_t count, size_t *capacity, size_t size) {
    if (items && count < *capacity) return items;
    *capacity = count < 4 ? 4 : count * 2;
    void *grown = arena_alloc(*capacity, size);
    if (items) memcpy(grown, items, count * size);
    return grown;
}
