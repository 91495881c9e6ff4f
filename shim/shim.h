/* libaasm-shim.so observes, and no control depends on it. It is a guest in other programs: it links to no C
 * library, takes no lock, allocates nothing, keeps no descriptor, and changes neither a result nor errno. */
#pragma once

#include "shim/trace_buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>

/* The definition that ours stands in front of, or NULL. */
void *next_function(void **cache, const char *name);

/* `errnum` is 0 for a success. Returns the post's counter, or NULL if there is no post. */
uint32_t *note_path(enum action action, int directory, const char *path, int errnum);
uint32_t *note_bytes(enum action action, const void *bytes, size_t length, int errnum);
/* Whether a success is wanted, and `path` can be read before the kernel has had its say. */
bool note_can_record_early(const char *path);
/* For just before it becomes unsafe to open the board. */
void note_map_now(void);
/* For just before a program filters its own calls. From then on the shim makes none of its own. */
void note_go_quiet(void);
bool note_is_quiet(void);

static inline size_t length_of(const char *text, size_t limit) {
    size_t length = 0;
    while (length < limit && text[length]) length++;
    return length;
}

static inline enum action action_of_flags(int flags) {
    return flags & O_PATH                                                   ? ACTION_LOOK
           : (flags & O_ACCMODE) != O_RDONLY || flags & (O_CREAT | O_TRUNC) ? ACTION_WRITE
                                                                            : ACTION_READ;
}

/* Hooks have names of their own in C, so that libc's headers cannot redirect or redeclare them. */
#define EXPORTED(type, name, parameters)                                                                     \
    __attribute__((visibility("default"))) type hook_##name parameters __asm__(#name);                       \
    type hook_##name parameters

#define NEXT(name)                                                                                           \
    ({                                                                                                       \
        static void *cache;                                                                                  \
        (__typeof__(&hook_##name))next_function(&cache, #name);                                              \
    })

/* For a function that returns `failure` and sets errno. `note` can use `errnum`. */
#define HOOK(type, failure, name, parameters, arguments, note)                                               \
    EXPORTED(type, name, parameters) {                                                                       \
        __typeof__(&hook_##name) next = NEXT(name);                                                          \
        if (!next) errno = ENOSYS;                                                                           \
        type result = next ? next arguments : (failure);                                                     \
        int errnum = result == (failure) ? errno : 0;                                                        \
        note;                                                                                                \
        return result;                                                                                       \
    }
