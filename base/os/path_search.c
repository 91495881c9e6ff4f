#include "base/os/path_search.h"

#include "base/path.h"

#include <sys/stat.h>
#include <unistd.h>

static bool is_regular(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool path_is_program(const char *path) { return path && is_regular(path) && access(path, X_OK) == 0; }

strings path_search_directories(const char *search, const char *cwd) {
    strings entries = text_split(search ? search : "", ':'), directories = {0};
    EACH (entry, &entries)
        if (cwd || **entry == '/') PUSH(&directories, path_join(cwd ? cwd : "/", *entry));
    return directories;
}

strings path_search_files(const char *search, const char *cwd, const char *name) {
    strings directories = path_search_directories(search, cwd), files = {0};
    EACH (directory, &directories) {
        const char *path = path_join(*directory, name);
        if (is_regular(path)) PUSH(&files, path);
    }
    return files;
}

const char *path_search(const char *search, const char *cwd, const char *name) {
    strings files = path_search_files(search, cwd, name);
    EACH (file, &files)
        if (access(*file, X_OK) == 0) return *file;
    return NULL;
}
