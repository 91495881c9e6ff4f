/* Hooks for the calls that start a program or a thread or load a seccomp filter, and for syscall(2). */
#include "shim/shim.h"

#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/syscall.h>

/* A name with no slash is searched for on PATH, and is recorded as it is. */
static uint32_t *note_exec(const char *program, bool searched, int errnum) {
    size_t length = 0;
    if (!program || !searched) return note_path(ACTION_EXEC, AT_FDCWD, program, errnum);
    while (program[length] && program[length] != '/') length++;
    return program[length] ? note_path(ACTION_EXEC, AT_FDCWD, program, errnum)
                           : note_bytes(ACTION_EXEC, program, length, errnum);
}

typedef int exec_function(const char *program, char *const *argv, char *const *environment);

struct exec_start {
    struct start start;
    exec_function *next;
    char *const *environment;
};

static int call_exec(const struct start *start, const char *program, char *const *argv) {
    const struct exec_start *exec = (const struct exec_start *)start;
    do exec->next(program, argv, exec->environment);
    while (errno == EINTR);
    return errno;
}

/* A successful exec does not return, so it is recorded first, and the count is undone on failure. */
static int execute(exec_function *next, bool searched, const char *program, char *const *argv,
                   char *const *environment) {
    uint32_t *early_count = note_can_record_early(program) ? note_exec(program, searched, 0) : NULL;
    const struct exec_start exec = {{call_exec}, next, environment};
    errno = next ? call_exec(&exec.start, program, argv) : ENOSYS;
    if (errno == REDIRECT_ERRNO) errno = redirect_start(&exec.start, program, searched, argv);
    if (early_count) __atomic_fetch_sub(early_count, 1, __ATOMIC_RELAXED);
    note_exec(program, searched, errno);
    return -1;
}

#define EXEC(name, searched)                                                                                 \
    EXPORTED(int, name, (const char *program, char *const *argv, char *const *environment)) {                \
        return execute(NEXT(name), searched, program, argv, environment);                                    \
    }
EXEC(execve, false)
EXEC(execv, false)
EXEC(execvp, true)
EXEC(execvpe, true)

enum listing { LISTING_PLAIN, LISTING_SEARCHED, LISTING_WITH_ENVIRONMENT };

/* Variadic arguments cannot be passed on, so they become an array, as they would in libc. */
static int execute_list(enum listing listing, const char *program, const char *first, va_list rest) {
    size_t count = 1;
    va_list again;
    va_copy(again, rest);
    for (const char *word = first; word; word = va_arg(again, const char *)) count++;
    va_end(again);
    char **argv = __builtin_alloca(count * sizeof *argv);
    argv[0] = (char *)first;
    for (size_t i = 1; i < count; i++) argv[i] = va_arg(rest, char *);
    if (listing == LISTING_WITH_ENVIRONMENT)
        return execute(NEXT(execve), false, program, argv, va_arg(rest, char *const *));
    return execute(listing == LISTING_SEARCHED ? NEXT(execvp) : NEXT(execv), listing == LISTING_SEARCHED,
                   program, argv, NULL);
}

#define EXEC_LIST(name, listing)                                                                             \
    EXPORTED(int, name, (const char *program, const char *first, ...)) {                                     \
        va_list rest;                                                                                        \
        va_start(rest, first);                                                                               \
        int result = execute_list(listing, program, first, rest);                                            \
        va_end(rest);                                                                                        \
        return result;                                                                                       \
    }
EXEC_LIST(execl, LISTING_PLAIN)
EXEC_LIST(execlp, LISTING_SEARCHED)
EXEC_LIST(execle, LISTING_WITH_ENVIRONMENT)

struct spawn_start {
    struct start start;
    int (*next)(void *pid, const char *program, const void *actions, const void *attributes,
                char *const *argv, void *environment);
    void *pid;
    const void *actions, *attributes;
    void *environment;
};

static int call_spawn(const struct start *start, const char *program, char *const *argv) {
    const struct spawn_start *spawn = (const struct spawn_start *)start;
    return spawn->next(spawn->pid, program, spawn->actions, spawn->attributes, argv, spawn->environment);
}

static int spawn_program(const struct spawn_start *spawn, const char *program, bool searched,
                         char *const *argv) {
    int errnum = spawn->next ? call_spawn(&spawn->start, program, argv) : ENOSYS;
    if (errnum == REDIRECT_ERRNO) errnum = redirect_start(&spawn->start, program, searched, argv);
    note_exec(program, searched, errnum);
    return errnum;
}

#define SPAWN(name, searched)                                                                                \
    EXPORTED(int, name,                                                                                      \
             (void *pid, const char *program, const void *actions, const void *attributes,                   \
              char *const *argv, void *environment)) {                                                       \
        const struct spawn_start spawn = {{call_spawn}, NEXT(name), pid, actions, attributes, environment};  \
        return spawn_program(&spawn, program, searched, argv);                                               \
    }
SPAWN(posix_spawn, false)
SPAWN(posix_spawnp, true)

static int add_chdir(const void *actions, const char *path);

/* The C library makes that call itself, so the real path has to be asked for ahead. */
EXPORTED(int, posix_spawn_file_actions_addchdir_np, (void *actions, const char *path)) {
    int errnum = *path == '/' ? redirect_path(add_chdir, actions, path) : REDIRECT_ERRNO;
    return errnum == REDIRECT_ERRNO ? add_chdir(actions, path) : errnum;
}

static int add_chdir(const void *actions, const char *path) {
    __typeof__(&hook_posix_spawn_file_actions_addchdir_np) next = NEXT(posix_spawn_file_actions_addchdir_np);
    return next ? next((void *)actions, path) : ENOSYS;
}

/* Map the trace buffer before there are threads. Later, our open could take a descriptor number that another
 * thread counts on. */
EXPORTED(int, pthread_create, (void *thread, const void *attributes, void *(*run)(void *), void *argument)) {
    __typeof__(&hook_pthread_create) next = NEXT(pthread_create);
    note_map_now();
    return next ? next(thread, attributes, run, argument) : ENOSYS;
}

/* A program's own seccomp filter might kill it for a system call that the shim makes. PR_SET_SECCOMP with a
 * NULL filter is only a probe. */
EXPORTED(int, prctl, (int option, long b, long c, long d, long e)) {
    __typeof__(&hook_prctl) next = NEXT(prctl);
    if (option == PR_SET_NO_NEW_PRIVS || (option == PR_SET_SECCOMP && (b == SECCOMP_MODE_STRICT || c)))
        note_go_quiet();
    if (!next) errno = ENOSYS;
    return next ? next(option, b, c, d, e) : -1;
}

enum { FCHMODAT2 = 452 };

/* The mediated calls that programs make by number, for want of a function in an older libc. */
static bool restarts(long number, long a, const char *b, long c) {
    if (number == SYS_openat) return open_never_waits((int)a, b, (int)c);
    return number == SYS_statx || number == SYS_renameat2 || number == SYS_utimensat ||
           number == SYS_execveat || number == FCHMODAT2 || number == SYS_pidfd_send_signal;
}

/* Node calls statx and openat through syscall(2), and libseccomp loads its filters through it. */
EXPORTED(long, syscall, (long number, long a, const char *b, long c, long d, long e, long f)) {
    __typeof__(&hook_syscall) next = NEXT(syscall);
    if (!next) errno = ENOSYS;
    if (!next) return -1;
    if (number == SYS_seccomp && (int)a == SECCOMP_SET_MODE_FILTER && c) note_go_quiet();
    long result = next(number, a, b, c, d, e, f);
    while (result == -1 && errno == EINTR && restarts(number, a, b, c))
        result = next(number, a, b, c, d, e, f);
    if (number != SYS_statx && number != SYS_openat) return result;
    note_path(number == SYS_statx ? ACTION_LOOK : action_of_flags((int)c), (int)a, b, result < 0 ? errno : 0);
    return result;
}
