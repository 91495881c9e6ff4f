/* libaasm-shim.so observes calls, and no control depends on it. It runs inside other programs, so it links to
 * no C library, takes no lock, allocates nothing and keeps no descriptor.
 *
 * It changes three results. redirect.h and leak_check.c have two of them.
 *
 * A signal whose handler lacks SA_RESTART fails a call with EINTR if it comes before
 * the file mediator has received that call. Such a call never began, and programs do not expect that of it,
 * so the shim makes it again. An open that can really wait, of a FIFO or a device, is not made again. */
#pragma once

#include "shim/redirect.h"
#include "shim/trace_buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>

/* The next definition of `name` after the shim's, or NULL. */
void *next_function(void **cache, const char *name);

/* `errnum` is 0 for a success. Returns the record's counter, or NULL if nothing was recorded. */
uint32_t *note_path(enum action action, int directory, const char *path, int errnum);
uint32_t *note_bytes(enum action action, const void *bytes, size_t length, int errnum);
/* Whether successes are recorded, and `path` is safe to read before the kernel has checked it. */
bool note_can_record_early(const char *path);
/* Maps the trace buffer if that was deferred. Call it just before opening a file becomes unsafe. */
void note_map_now(void);
/* Call it just before the program loads a seccomp filter. From then on the shim makes no system calls. */
void note_go_quiet(void);
bool note_is_quiet(void);
/* Whether the program may have a seccomp filter of its own. */
bool note_is_filtered(void);
/* Whether the sandbox has no mount namespace, and so keeps the trace buffer in its rundir. */
bool note_has_no_mounts(void);

/* `name` ends in `=`. Returns the value, or NULL. */
char *find_variable(const char *name);

/* redirect.c: each makes a call again that has failed with REDIRECT_ERRNO. */
typedef int path_call(const void *context, const char *path);
typedef int address_call(int fd, const struct sockaddr *address, socklen_t size);
struct start {
    int (*call)(const struct start *self, const char *program, char *const *argv);
};
/* These, and their calls, return 0 or an errno. */
int redirect_path(path_call *call, const void *context, const char *path);
int redirect_start(const struct start *start, const char *program, bool searched, char *const *argv);
/* As connect. */
int redirect_address(address_call *call, int fd, const struct sockaddr *address, socklen_t size);

/* After an open has failed with EINTR: whether it cannot have been waiting for the file. */
bool open_never_waits(int directory, const char *path, int flags);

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

/* For a function that returns `failure` and sets errno. After EINTR it is called again if `restarts`. `note`
 * can use `errnum`. */
#define HOOK_RESTARTING_IF(restarts, type, failure, name, parameters, arguments, note)                       \
    EXPORTED(type, name, parameters) {                                                                       \
        __typeof__(&hook_##name) next = NEXT(name);                                                          \
        int before = errno;                                                                                  \
        if (!next) errno = ENOSYS;                                                                           \
        type result = next ? next arguments : (failure);                                                     \
        while (result == (failure) && errno == EINTR && (restarts)) {                                        \
            errno = before;                                                                                  \
            result = next arguments;                                                                         \
        }                                                                                                    \
        int errnum = result == (failure) ? errno : 0;                                                        \
        note;                                                                                                \
        return result;                                                                                       \
    }

#define HOOK(...) HOOK_RESTARTING_IF(false, __VA_ARGS__)
