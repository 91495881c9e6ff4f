#include "policy/host/system_directories.h"

#include "base/path.h"

#include <stddef.h>

const char *const system_directories[] = {"/usr",   "/bin",    "/sbin",      "/lib", "/lib32",
                                          "/lib64", "/libx32", "/nix/store", NULL};

bool path_is_system(const char *path) {
    for (const char *const *directory = system_directories; *directory; directory++)
        if (path_within(path, *directory)) return true;
    return false;
}
