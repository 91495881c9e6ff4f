#include "base/os/proc.h"

#include "base/fd.h"

#include <fcntl.h>
#include <stdio.h>

enum { VALUE_BYTES = 32 };

/* The kernel escapes a newline in a process's name, so no line can be forged. The file is streamed, since its
 * list of groups can be very long. */
static bool read_value(pid_t pid, const char *file, const char *key, char value[VALUE_BYTES]) {
    char path[96], chunk[4096];
    size_t column = 0, length = strlen(key);
    bool matches = true;
    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    for (ssize_t got; fd >= 0 && (got = read(fd, chunk, sizeof chunk)) > 0;)
        for (const char *at = chunk; at < chunk + got; at++) {
            if (matches && column >= length && (*at == '\n' || column - length == VALUE_BYTES - 1))
                return true;
            if (matches && column >= length) value[column - length] = *at;
            matches = *at == '\n' || (matches && (column >= length || *at == key[column]));
            column = *at == '\n' ? 0 : column + 1;
        }
    return false;
}

long proc_field(pid_t pid, const char *file, const char *key, int base) {
    char value[VALUE_BYTES] = "";
    return read_value(pid, file, key, value) ? strtol(value, NULL, base) : -1;
}
