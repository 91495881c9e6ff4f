#include "base/mem.h"

#include "base/macros.h"

#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HEAP_SLACK = 1 << 20 };

/* One allocation each, so that a sanitizer sees the end of every object. */
struct block {
    struct block *next;
    max_align_t data[];
};

static struct block *blocks;

void mem_exhausted(void) {
    fputs("aasm: error: out of memory\n", stderr);
    _exit(STATUS_REFUSED);
}

void *mem_alloc(size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        __builtin_add_overflow(bytes, sizeof(struct block), &bytes))
        mem_exhausted();
    struct block *block = calloc(1, bytes);
    if (!block) mem_exhausted();
    block->next = blocks;
    blocks = block;
    return block->data;
}

void mem_prefault(size_t bytes) {
    uintptr_t page = (uintptr_t)getpagesize();
    mallopt(M_MMAP_THRESHOLD, HEAP_SLACK);
    mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);
    char *room = malloc(bytes);
    if (room) madvise(room - (uintptr_t)room % page, bytes, MADV_POPULATE_WRITE);
    free(room);
}

void mem_release(void) {
    while (blocks) {
        struct block *next = blocks->next;
        free(blocks);
        blocks = next;
    }
}

void *mem_reserve(void *items, size_t count, size_t *capacity, size_t size) {
    if (items && count < *capacity) return items;
    *capacity = count < 4 ? 4 : count * 2;
    void *grown = mem_alloc(*capacity, size);
    if (items) memcpy(grown, items, count * size);
    return grown;
}
