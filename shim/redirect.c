/* Makes a call again with the real path, after the file mediator has failed it with REDIRECT_ERRNO. */
#include "shim/redirect.h"
#include "base/os/raw_syscall.h"
#include "shim/shim.h"

#include <linux/limits.h>
#include <sys/syscall.h>
#include <sys/un.h>

/* As in the kernel, a script's interpreter may be a script, to this depth. */
enum { MAX_INTERPRETERS = 4 };

/* The answer's length, or a negated error. */
static long ask(const char *path, const char *attribute, char *out, size_t room) {
    long length = note_is_filtered() ? -EPERM : -EINTR;
    *out = '\0';
    while (length == -EINTR)
        length = raw_syscall(SYS_getxattr, (long)path, (long)attribute, (long)out, (long)room, 0);
    return length;
}

int redirect_path(path_call *call, const void *context, const char *path) {
    char real[PATH_MAX];
    return ask(path, ATTRIBUTE_REAL_PATH, real, sizeof real) > 0 ? call(context, real) : REDIRECT_ERRNO;
}

int redirect_address(address_call *call, int fd, const struct sockaddr *address, socklen_t size) {
    struct sockaddr_un real;
    char path[sizeof real];
    size_t length = 0;
    if (size > sizeof real || address->sa_family != AF_UNIX) return -1;
    for (const char *given = ((const struct sockaddr_un *)address)->sun_path;
         length + sizeof address->sa_family < size && given[length]; length++)
        path[length] = given[length];
    path[length] = '\0';
    real.sun_family = AF_UNIX;
    long got = ask(path, ATTRIBUTE_REAL_PATH, real.sun_path, sizeof real.sun_path);
    if (got == -ERANGE) errno = ENAMETOOLONG;
    if (got <= 0) return -1;
    return call(fd, (struct sockaddr *)&real, (socklen_t)(sizeof real.sun_family + (size_t)got));
}

static int start_file(const struct start *start, const char *file, char *const *argv, int depth);

/* The interpreter gets the script's path as the program gave it. */
static int start_script(const struct start *start, const char *script, char *const *argv, char *line,
                        size_t length, int depth) {
    size_t count = 0, used = 0, first = length_of(line, length) + 1;
    while (argv && argv[count]) count++;
    char **longer = __builtin_alloca((count + 4) * sizeof *longer);
    longer[used++] = line;
    if (first < length) longer[used++] = line + first;
    longer[used++] = (char *)script;
    for (size_t i = 1; i < count; i++) longer[used++] = argv[i];
    longer[used] = NULL;
    int errnum = start->call(start, line, longer);
    return errnum == REDIRECT_ERRNO ? start_file(start, line, longer, depth + 1) : errnum;
}

static int start_file(const struct start *start, const char *file, char *const *argv, int depth) {
    char line[MAX_INTERPRETER_LINE], real[PATH_MAX];
    if (depth > MAX_INTERPRETERS) return ELOOP;
    long length = ask(file, ATTRIBUTE_INTERPRETER, line, sizeof line);
    if (length > 0) return start_script(start, file, argv, line, (size_t)length, depth);
    if (ask(file, ATTRIBUTE_REAL_PATH, real, sizeof real) <= 0) return REDIRECT_ERRNO;
    return start->call(start, real, argv);
}

/* The C library has tried each directory of PATH in turn, and stopped at the first that has the program. */
static int start_from_path(const struct start *start, const char *name, char *const *argv) {
    char file[PATH_MAX];
    size_t name_size = length_of(name, PATH_MAX) + 1;
    for (const char *at = find_variable("PATH="); at; at = *at ? at + 1 : NULL) {
        size_t used = 0;
        for (; *at && *at != ':'; at++)
            if (used < sizeof file) file[used++] = *at;
        if (!used) file[used++] = '.';
        if (used + 1 + name_size > sizeof file) continue;
        file[used++] = '/';
        for (size_t i = 0; i < name_size; i++) file[used + i] = name[i];
        int errnum = start_file(start, file, argv, 0);
        if (errnum != REDIRECT_ERRNO && errnum != ENOENT && errnum != EACCES && errnum != ENOTDIR)
            return errnum;
    }
    return REDIRECT_ERRNO;
}

int redirect_start(const struct start *start, const char *program, bool searched, char *const *argv) {
    const char *slash = program;
    while (*slash && *slash != '/') slash++;
    return searched && !*slash ? start_from_path(start, program, argv) : start_file(start, program, argv, 0);
}
