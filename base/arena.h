/* Memory that lives as long as the command does. Nothing is freed singly, so values can be shared freely. */
#pragma once

#include <stddef.h>

/* Zeroed. When memory runs out the process exits as refused, which also ends any tree that it supervises. */
void *arena_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
_Noreturn void arena_exhausted(void);
/* Frees everything, for callers that run many commands in one process. */
void arena_release_all(void);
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
