#include "base/os/remove.h"

#include "base/fd.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MAX_DEPTH = 32 };

struct removal {
    int top;
    unsigned long moved;
};

/* It changes the mode through a descriptor, because chmod by name would follow a symlink. */
static DIR *make_readable_and_open(int parent, const char *name) {
    char handle[32];
    SCOPED_FD path_fd = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", path_fd);
    if (path_fd < 0) return NULL;
    chmod(handle, S_IRWXU);
    return opendir(handle);
}

/* A directory that is too deep is moved to the top, where the next pass removes it. */
static void move_to_top(struct removal *removal, int parent, const char *name) {
    char new_name[32];
    snprintf(new_name, sizeof new_name, "lifted-%d-%lu", getpid(), removal->moved);
    removal->moved += renameat(parent, name, removal->top, new_name) == 0;
}

static void remove_directory(struct removal *removal, int parent, const char *name, int depth) {
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0) return;
    DIR *directory = make_readable_and_open(parent, name);
    if (!directory) return;
    if (!depth) removal->top = dirfd(directory);
    if (depth == MAX_DEPTH) move_to_top(removal, parent, name);
    for (const struct dirent *entry; depth < MAX_DEPTH && (entry = readdir(directory));)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..") &&
            (entry->d_type == DT_DIR ||
             (unlinkat(dirfd(directory), entry->d_name, 0) < 0 && errno == EISDIR)))
            remove_directory(removal, dirfd(directory), entry->d_name, depth + 1);
    closedir(directory);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void remove_tree(int parent, const char *name) {
    struct removal removal = {0};
    unsigned long before = 0;
    do {
        before = removal.moved;
        remove_directory(&removal, parent, name, 0);
    } while (removal.moved > before);
}
