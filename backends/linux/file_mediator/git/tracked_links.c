#include "backends/linux/file_mediator/git/tracked_links.h"

#include "backends/linux/file_mediator/git/content.h"
#include "base/format/git_index.h"
#include "base/os/resolved_path.h"
#include "base/path.h"

#include <arpa/inet.h>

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

static bool note_link(const struct index_entry *entry, void *names) {
    uint32_t mode = 0;
    memcpy(&mode, entry->mode.data, sizeof mode);
    if (S_ISLNK(ntohl(mode))) PUSH((strings *)names, text_format("%s", entry->name));
    return true;
}

strings git_tracked_links(const char *directory) {
    const char *git_dir = git_dir_of(directory);
    strings names = {0}, paths = {0};
    struct bytes index;
    if (!git_dir) return paths;
    if (git_content_read_path(path_join(git_dir, "index"), GIT_FILE_INDEX, &index)) return paths;
    const size_t hash_bytes = git_hash_bytes(git_dir, NULL);
    if (git_index_has_header(index, hash_bytes)) git_index_read(index, hash_bytes, note_link, &names);
    EACH (name, &names) PUSH(&paths, path_clean(text_format("%s/%s", directory, *name)));
    return paths;
}
