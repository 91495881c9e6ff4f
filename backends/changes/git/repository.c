#include "backends/changes/git/helper.h"
#include "base/fd.h"
#include "base/format/git_config.h"
#include "base/path.h"

#include <fcntl.h>
#include <git2/sys/repository.h>
#include <sys/stat.h>

/* The extensions, as NAME or NAME=VALUE, that leave the index, references and objects as libgit2 reads them.
 */
static const char *const harmless_extensions[] = {"noop",
                                                  "noop-v1",
                                                  "partialclone",
                                                  "preciousobjects",
                                                  "relativeworktrees",
                                                  "worktreeconfig",
                                                  "objectformat=sha1",
                                                  "refstorage=files",
                                                  NULL};

bool libgit2_failed(const char *what, struct error *err) {
    const git_error *last = git_error_last();
    return error_set(err, 0, "%s: %s", what, last ? last->message : "libgit2 gave no reason");
}

static bool check_extensions(const char *file, const git_entries *entries, struct error *err) {
    EACH (entry, entries) {
        const char *name = text_after(entry->key, "extensions.");
        if (!name || words_find(harmless_extensions, name) >= 0) continue;
        const char *setting = text_format("%s=%s", name, entry->value ? entry->value : "true");
        if (words_find(harmless_extensions, setting) < 0)
            return error_set(err, 0, "%s has extensions.%s, which libgit2 cannot read", file, setting);
    }
    return true;
}

/* As git does for a repository's format, this follows no include. */
static bool read_format(struct repository *repository, struct error *err) {
    const char *file = path_join(git_repository_commondir(repository->git), "config"),
               *text = file_text(file, MAX_GIT_FILE_BYTES);
    git_entries entries = {0};
    if (!text && errno != ENOENT) return error_set(err, errno, "read %s", file);
    if (text && git_config_parse(text, &entries) == GIT_CONFIG_LONG_SECTION)
        return error_set(err, 0, "%s has a section name that is too long; shorten it", file);
    const char *version = git_config_get(&entries, "core.repositoryformatversion"),
               *modes = git_config_get(&entries, "core.filemode");
    if (version && !text_equal(version, "0") && !text_equal(version, "1"))
        return error_set(err, 0, "%s has repository format %s, which libgit2 cannot read", file, version);
    int tracks_modes = true;
    repository->tracks_modes = !modes || git_config_parse_bool(&tracks_modes, modes) < 0 || tracks_modes;
    return check_extensions(file, &entries, err);
}

bool repository_read_index(const char *path, git_index **out, struct timespec *written, struct error *err) {
    struct stat status = {0};
    if (stat(path, &status) < 0 && errno != ENOENT) return error_set(err, errno, "read %s", path);
    if (status.st_mode && !S_ISREG(status.st_mode))
        return error_set(err, 0, "%s is not a regular file", path);
    *written = status.st_mtim;
    return git_index_open(out, path) == 0 || libgit2_failed(text_format("read %s", path), err);
}

/* Opened as bare and given an empty config, so that libgit2 knows of no filter, include or work tree. */
bool repository_open(const struct git_query *query, struct repository *out, struct error *err) {
    git_config *empty = NULL;
    *out = (struct repository){query->worktree, .worktree_fd = fd_open_exact(AT_FDCWD, query->worktree)};
    if (out->worktree_fd < 0) return error_set(err, errno, "open %s", query->worktree);
    if (git_repository_open_bare(&out->git, query->git_dir) < 0)
        return libgit2_failed(text_format("open %s", query->git_dir), err);
    if (git_config_new(&empty) < 0 || git_repository_set_config(out->git, empty) < 0)
        return libgit2_failed("make an empty config", err);
    if (!read_format(out, err)) return false;
    return repository_read_index(path_join(query->git_dir, "index"), &out->index, &out->index_written, err);
}

bool repository_head_tree(const struct repository *repository, git_tree **out, struct error *err) {
    git_reference *head = NULL;
    git_object *tree = NULL;
    *out = NULL;
    int result = git_repository_head(&head, repository->git);
    if (result == GIT_EUNBORNBRANCH) return true;
    if (result < 0 || git_reference_peel(&tree, head, GIT_OBJECT_TREE) < 0)
        return libgit2_failed(text_format("read HEAD of %s", repository->worktree), err);
    *out = (git_tree *)tree;
    return true;
}
