/* Region-based memory. Nothing is freed singly, so values can be shared freely.
 *
 * Allocations go to the thread's current arena. At first that is the process's own, which lasts until exit.
 * Code that runs once for each request takes ARENA_SCOPE, and copies what it has to keep under ARENA_USE. */
#pragma once

#include <stddef.h>

/* Zeroed is empty. */
struct arena {
    struct arena_block *blocks;
    struct arena_cleanup *cleanups;
    char *spare;
    size_t spare_bytes;
};

/* Zeroed. If memory runs out the process exits with STATUS_REFUSED, which also ends its sandbox. */
void *arena_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
_Noreturn void arena_exhausted(void);
/* Calls `release(object)` when the current arena is freed. */
void arena_on_free(void (*release)(void *object), void *object);
/* Leaves it empty. NULL is the process's own. */
void arena_free(struct arena *arena);
/* Makes `arena` current, and returns the one that was. NULL is the process's own. */
struct arena *arena_use(struct arena *arena);

static inline void arena_restore(struct arena **outer) { arena_use(*outer); }
/* Until the end of the enclosing block, allocates from `arena`. */
#define ARENA_USE(target)                                                                                    \
    __attribute__((cleanup(arena_restore), unused)) struct arena *outer_arena = arena_use(target)
/* What is allocated from here on is freed at the end of the enclosing block. An array that was made outside
 * must not grow inside. */
#define ARENA_SCOPE                                                                                          \
    __attribute__((cleanup(arena_free))) struct arena scope_arena = {0};                                     \
    __attribute__((cleanup(arena_restore), unused)) struct arena *callers_arena = arena_use(&scope_arena)

/* Returns `items`, or a larger copy if it has no room for another element. */
void *arena_reserve(void *items, size_t count, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));

#define NEW(type) ((type *)arena_alloc(1, sizeof(type)))

/* A growable array; zeroed is empty. */
#define VEC(type)                                                                                            \
    struct {                                                                                                 \
        __typeof__(type) *items;                                                                             \
        size_t count, capacity;                                                                              \
    }
#define PUSH(vec, ...)                                                                                       \
    ((vec)->items =                                                                                          \
         arena_reserve((vec)->items, (vec)->count, &(vec)->capacity, sizeof(__typeof__(*(vec)->items))),     \
     (vec)->items[(vec)->count++] = (__VA_ARGS__))
/* The array must not grow inside the loop. */
#define EACH(item, vec)                                                                                      \
    for (__typeof__(*(vec)->items) *item = (vec)->items; (item) && (item) < (vec)->items + (vec)->count;     \
         (item)++)
#define SORT(vec, compare)                                                                                   \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), compare)        \
                      : (void)0)
