/* The questions that compare a work tree with its index and HEAD. */
#include "backends/changes/git/helper.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum { LAST_STAGE = 3 };

/* A path as git would record it. A mode of 0 is absent. */
struct version {
    uint32_t mode;
    git_oid id;
};

struct comparison {
    struct repository repository;
    git_index *old_index;
    git_tree *head;
    strings candidates; /* relative to the work tree */
};

/* "" for the work tree itself, and NULL for a path outside it. */
static const char *relative_to(const char *worktree, const char *path) {
    if (!path_within(path, worktree)) return NULL;
    const char *rest = path + strlen(worktree);
    return rest + (*rest == '/');
}

static bool same_time(git_index_time recorded, struct timespec actual) {
    return recorded.seconds == (int32_t)actual.tv_sec && recorded.nanoseconds == actual.tv_nsec;
}

static bool stat_matches(const git_index_entry *entry, const struct stat *status) {
    return entry->file_size == (uint32_t)status->st_size && entry->ino == (uint32_t)status->st_ino &&
           same_time(entry->mtime, status->st_mtim) && same_time(entry->ctime, status->st_ctim);
}

/* A file that is not older than the index may have been changed again within the same tick. */
static bool stat_settles(const struct repository *repository, const git_index_entry *entry,
                         const struct stat *status) {
    const struct timespec file = status->st_mtim, index = repository->index_written;
    bool is_older =
        file.tv_sec < index.tv_sec || (file.tv_sec == index.tv_sec && file.tv_nsec < index.tv_nsec);
    return entry && is_older && stat_matches(entry, status) && !((entry->mode ^ status->st_mode) & S_IFMT);
}

/* An O_PATH descriptor. A path that leads through a symlink is absent, as it is to git. */
static int open_file(const struct repository *repository, const char *name, struct stat *status) {
    SCOPED_FD fd = fd_open_exact(repository->worktree_fd, name);
    if (fd < 0 && (errno == ELOOP || errno == ENOTDIR)) errno = ENOENT;
    return fd < 0 || fstat(fd, status) < 0 ? -1 : fd_take(&fd);
}

static bool hash_file(int fd, mode_t mode, git_oid *out) {
    char text[PATH_MAX];
    if (S_ISREG(mode))
        return git_odb_hashfile(out, text_format("/proc/self/fd/%d", fd), GIT_OBJECT_BLOB) == 0;
    ssize_t length = readlinkat(fd, "", text, sizeof text);
    return length >= 0 && git_odb_hash(out, text, (size_t)length, GIT_OBJECT_BLOB) == 0;
}

static bool read_file(const struct repository *repository, const char *name, const git_index_entry *entry,
                      struct version *out, struct error *err) {
    struct stat status;
    SCOPED_FD fd = open_file(repository, name, &status);
    if (fd < 0) return errno == ENOENT || error_set(err, errno, "read %s/%s", repository->worktree, name);
    out->mode = status.st_mode & S_IFMT;
    if (S_ISREG(status.st_mode))
        out->mode = status.st_mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode)) return true;
    if (stat_settles(repository, entry, &status)) {
        out->id = entry->id;
        return true;
    }
    return hash_file(fd, status.st_mode, &out->id) ||
           libgit2_failed(text_format("read %s/%s", repository->worktree, name), err);
}

static bool read_head(const git_tree *head, const char *name, struct version *out, struct error *err) {
    git_tree_entry *entry = NULL;
    int result = head ? git_tree_entry_bypath(&entry, head, name) : GIT_ENOTFOUND;
    if (result == GIT_ENOTFOUND) return true;
    if (result < 0) return libgit2_failed(text_format("read %s in HEAD", name), err);
    *out = (struct version){git_tree_entry_filemode(entry), *git_tree_entry_id(entry)};
    git_tree_entry_free(entry);
    return true;
}

/* A directory is compared by the paths beneath it, and a submodule by its own repository. */
static bool agrees(const struct repository *repository, const struct version *entry,
                   const struct version *file) {
    if (entry->mode == GIT_FILEMODE_COMMIT) return S_ISDIR(file->mode);
    if (!entry->mode || S_ISDIR(entry->mode)) return !file->mode || S_ISDIR(file->mode);
    uint32_t compared = repository->tracks_modes ? UINT32_MAX : S_IFMT;
    return !((entry->mode ^ file->mode) & compared) && git_oid_equal(&entry->id, &file->id);
}

static bool is_unmerged(git_index *index, const char *name) {
    for (int stage = 1; stage <= LAST_STAGE; stage++)
        if (git_index_get_bypath(index, name, stage)) return true;
    return false;
}

static bool differs(const struct comparison *comparison, const char *name, bool *out, struct error *err) {
    ARENA_SCOPE;
    const struct repository *repository = &comparison->repository;
    const git_index_entry *entry = git_index_get_bypath(repository->index, name, 0);
    struct version file = {0}, in_head = {0}, in_index = {0};
    if (entry) in_index = (struct version){entry->mode, entry->id};
    if (!read_file(repository, name, entry, &file, err)) return false;
    if (!read_head(comparison->head, name, &in_head, err)) return false;
    *out = is_unmerged(repository->index, name) || !agrees(repository, &in_index, &file) ||
           !agrees(repository, &in_head, &file);
    return true;
}

static bool is_at_or_beneath(const char *name, const strings *tops) {
    EACH (top, tops)
        if (!**top || path_within(name, *top)) return true;
    return false;
}

/* Adds the entries of `index` that are at or beneath one of `tops`, or that `other` has otherwise. */
static void add_from_index(git_index *index, git_index *other, const strings *tops, strings *out) {
    for (size_t i = 0; i < git_index_entrycount(index); i++) {
        const git_index_entry *entry = git_index_get_byindex(index, i),
                              *twin = git_index_get_bypath(other, entry->path, git_index_entry_stage(entry));
        bool changed = !twin || twin->mode != entry->mode || !git_oid_equal(&twin->id, &entry->id);
        if (changed || is_at_or_beneath(entry->path, tops)) PUSH(out, entry->path);
    }
}

struct listing {
    const char *prefix;
    strings *names;
};

static int add_tree_entry(const char *directory, const git_tree_entry *entry, void *argument) {
    const struct listing *listing = argument;
    if (git_tree_entry_type(entry) != GIT_OBJECT_TREE)
        PUSH(listing->names, text_format("%s%s%s", listing->prefix, directory, git_tree_entry_name(entry)));
    return 0;
}

static bool add_from_head(struct comparison *comparison, const char *top, struct error *err) {
    struct version found = {GIT_FILEMODE_TREE, *git_tree_id(comparison->head)};
    struct listing listing = {*top ? text_format("%s/", top) : "", &comparison->candidates};
    git_tree *tree = NULL;
    if (*top) found.mode = 0;
    if (*top && !read_head(comparison->head, top, &found, err)) return false;
    if (!S_ISDIR(found.mode)) {
        if (found.mode) PUSH(&comparison->candidates, top);
        return true;
    }
    if (git_tree_lookup(&tree, comparison->repository.git, &found.id) < 0 ||
        git_tree_walk(tree, GIT_TREEWALK_PRE, add_tree_entry, &listing) < 0)
        return libgit2_failed(text_format("read %s in HEAD", top), err);
    return true;
}

static bool find_candidates(struct comparison *comparison, const strings *always, struct error *err) {
    strings tops = {0};
    EACH (path, always) {
        const char *top = relative_to(comparison->repository.worktree, *path);
        if (top) PUSH(&tops, top);
    }
    add_from_index(comparison->repository.index, comparison->old_index, &tops, &comparison->candidates);
    add_from_index(comparison->old_index, comparison->repository.index, &tops, &comparison->candidates);
    EACH (top, &tops)
        if (comparison->head && !add_from_head(comparison, *top, err)) return false;
    strings_sort_unique(&comparison->candidates);
    return true;
}

static bool read_old_index(const struct git_request *request, git_index **out, struct error *err) {
    const char *path = text_format("/proc/self/fd/%d", GIT_OLD_INDEX_FD);
    struct timespec written;
    if (!request->has_old_index) return git_index_new(out) == 0 || libgit2_failed("make an empty index", err);
    if (access(path, F_OK) < 0) return error_set(err, errno, "read the earlier index through %s", path);
    return repository_read_index(path, out, &written, err) || error_wrap(err, "the earlier index");
}

bool answer_differing(const struct git_request *request, struct buffer *out, struct error *err) {
    struct comparison comparison = {0};
    strings paths = {0};
    if (!repository_open(&request->query, &comparison.repository, err)) return false;
    if (!read_old_index(request, &comparison.old_index, err)) return false;
    if (!repository_head_tree(&comparison.repository, &comparison.head, err)) return false;
    if (!find_candidates(&comparison, &request->paths, err)) return false;
    EACH (name, &comparison.candidates) {
        bool found = false;
        if (!differs(&comparison, *name, &found, err)) return false;
        if (found) PUSH(&paths, path_join(request->query.worktree, *name));
    }
    code_git_paths(&(struct codec){.output = out}, &paths);
    return true;
}

bool answer_indexed_blob(const struct git_request *request, struct buffer *out, struct error *err) {
    struct repository repository;
    struct stat status;
    git_blob *blob = NULL;
    const char *name =
        request->paths.count == 1 ? relative_to(request->query.worktree, request->paths.items[0]) : NULL;
    if (!name) return error_set(err, 0, "the path is not in %s", request->query.worktree);
    if (!repository_open(&request->query, &repository, err)) return false;
    SCOPED_FD fd = open_file(&repository, name, &status);
    if (fd < 0) return error_set(err, errno, "find %s", name);
    const git_index_entry *entry = git_index_get_bypath(repository.index, name, 0);
    if (!entry || !S_ISREG(status.st_mode) || !stat_matches(entry, &status))
        return error_set(err, 0, "%s is not as the index has it", name);
    if (git_blob_lookup(&blob, repository.git, &entry->id) < 0) return libgit2_failed(name, err);
    if (git_blob_rawsize(blob) != (git_object_size_t)status.st_size)
        return error_set(err, 0, "the blob of %s has another size", name);
    buffer_add(out, git_blob_rawcontent(blob), (size_t)status.st_size);
    return true;
}
