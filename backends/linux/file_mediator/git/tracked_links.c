#include "backends/linux/file_mediator/git/tracked_links.h"

#include "backends/linux/file_mediator/git/content.h"
#include "base/fd.h"
#include "base/format/git_index.h"
#include "base/os/resolved_path.h"
#include "base/path.h"

#include <arpa/inet.h>

enum { GITLINK = 0160000 };

static const char *git_dir_of(const char *worktree) {
    const char *dot_git = path_join(worktree, ".git");
    struct stat status;
    struct bytes pointer;
    if (stat(dot_git, &status) < 0) return NULL;
    if (S_ISDIR(status.st_mode)) return dot_git;
    if (git_content_read_path(dot_git, GIT_FILE_POINTER, &pointer)) return NULL;
    const char *written = text_after(pointer.data, "gitdir: ");
    return written ? resolve_path(path_join(worktree, text_trim(written))).path : NULL;
}

struct reading {
    const char *worktree;
    struct tracked_links found;
};

/* In a split index, an entry with no name stands for one in the shared index. */
static bool note_link(const struct index_entry *entry, void *argument) {
    struct reading *reading = argument;
    uint32_t mode = 0;
    memcpy(&mode, entry->mode.data, sizeof mode);
    mode = ntohl(mode) & S_IFMT;
    strings *list = mode == S_IFLNK   ? &reading->found.symlinks
                    : mode == GITLINK ? &reading->found.submodules
                                      : NULL;
    if (list && *entry->name) PUSH(list, path_clean(text_format("%s/%s", reading->worktree, entry->name)));
    return true;
}

struct tracked_links git_tracked_links(const char *worktree) {
    struct reading reading = {.worktree = worktree};
    const char *git_dir = git_dir_of(worktree);
    strings names = {0};
    if (!git_dir || !directory_names(git_dir, SIZE_MAX, &names)) return reading.found;
    const size_t hash_bytes = git_hash_bytes(git_dir, NULL);
    EACH (name, &names) {
        struct bytes index;
        if ((text_equal(*name, "index") || text_after(*name, "sharedindex.")) &&
            !git_content_read_path(path_join(git_dir, *name), GIT_FILE_INDEX, &index) &&
            git_index_has_header(index, hash_bytes))
            git_index_read(index, hash_bytes, note_link, &reading);
    }
    return reading.found;
}
