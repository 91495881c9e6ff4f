#include "base/os/install.h"

#include "base/path.h"

#include <limits.h>
#include <unistd.h>

const char *install_executable(void) {
    static char path[PATH_MAX];
    if (!*path && readlink("/proc/self/exe", path, sizeof path - 1) < 0) *path = '\0';
    return path;
}

const char *install_path(const char *relative) {
    return path_join(path_parent(path_parent(install_executable())), relative);
}
