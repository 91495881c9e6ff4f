#include "backends/common/kept_store.h"

#include "base/fd.h"
#include "base/os/remove.h"
#include "base/path.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <strings.h>
#include <sys/sendfile.h>
#include <time.h>

enum { MAX_RUN_MEBIBYTES = 256, MAX_STORE_BYTES = 1 << 30, MAX_LISTED_PATHS = 100 };
/* What an entry is charged besides its content, which also bounds their number. */
enum { ENTRY_BYTES = 4096 };
enum { SECONDS_PER_DAY = 24 * 60 * 60 };

struct kept_store kept_store_begin(const char *state) {
    return (struct kept_store){.path = state ? path_join(state, "kept") : NULL, MAX_RUN_MEBIBYTES << 20};
}

int kept_store_open_source(int parent, const char *name, int flags) {
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return -1;
    mode_t needed = S_ISDIR(status.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    /* A file's other name may lie in a grant. */
    bool may_change = S_ISDIR(status.st_mode) || status.st_nlink == 1;
    if ((status.st_mode & needed) != needed && may_change &&
        fchmodat(parent, name, needed, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags);
}

static void list(struct counted_paths *paths, const char *path) {
    if (paths->count++ < MAX_LISTED_PATHS) PUSH(&paths->first, path);
}

void kept_store_note_loss(struct kept_store *store, const char *path, const char *why) {
    list(&store->summary.lost, path);
    if (!store->summary.problem) store->summary.problem = why;
}

/* It sorts as the times do. */
static const char *name_of_time(time_t time) {
    char text[sizeof "20060102T150405Z"] = "";
    struct tm parts;
    if (gmtime_r(&time, &parts)) strftime(text, sizeof text, "%Y%m%dT%H%M%SZ", &parts);
    return text_format("%s", text);
}

static bool make_run_directory(struct kept_store *store) {
    if (store->summary.directory) return true;
    if (!directories_make(store->path, 0700)) return false;
    store->summary.directory = mkdtemp(text_format("%s/%s-XXXXXX", store->path, name_of_time(time(NULL))));
    return store->summary.directory;
}

/* With these names, git would take a kept directory for a repository, and run what its config says. */
static const char *inert_name(const char *name) {
    bool is_gits = strcasecmp(name, ".git") == 0 || strcasecmp(name, "HEAD") == 0;
    return is_gits ? text_format("%s.kept", name) : name;
}

/* One component at a time, since the job's own symlinks are among what is kept. */
static int make_parents(struct kept_store *store, const char *path) {
    const strings names = text_split(path_parent(path), '/');
    SCOPED_FD directory = open(store->summary.directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    EACH (name, &names) {
        SCOPED_FD parent = fd_take(&directory);
        if (parent < 0) return -1;
        if (mkdirat(parent, inert_name(*name), 0700) == 0)
            store->room -= store->room < ENTRY_BYTES ? store->room : ENTRY_BYTES;
        else if (errno != EEXIST)
            return -1;
        directory = openat(parent, inert_name(*name), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return fd_take(&directory);
}

static bool copy_link(int from, int to, const char *name) {
    char target[PATH_MAX] = "";
    return readlinkat(from, name, target, sizeof target - 1) >= 0 &&
           symlinkat(target, to, inert_name(name)) == 0;
}

static bool copy_file(int from, int to, const char *name, const struct stat *status) {
    SCOPED_FD source = kept_store_open_source(from, name, 0);
    if (source < 0) return false;
    SCOPED_FD copy = openat(to, inert_name(name), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                            S_IRUSR | S_IWUSR | (status->st_mode & S_IXUSR));
    if (copy < 0) return false;
    ssize_t sent = 1;
    for (off_t at = 0; at < status->st_size && sent > 0;)
        sent = sendfile(copy, source, &at, (size_t)(status->st_size - at));
    if (sent >= 0) return true;
    int cause = errno;
    unlinkat(to, inert_name(name), 0);
    errno = cause;
    return false;
}

/* Returns why it could not, or NULL. */
static const char *copy_entry(struct kept_store *store, int parent, const char *path,
                              const struct stat *status) {
    uint64_t bytes = (uint64_t)status->st_size + ENTRY_BYTES;
    if (!store->path) return "the state directory cannot be used; set AASM_STATE_DIR";
    if (bytes > store->room) return text_format("a run can keep at most %d MiB", MAX_RUN_MEBIBYTES);
    if (!make_run_directory(store)) return text_format("%s: %s", store->path, strerror(errno));
    store->room -= bytes;
    SCOPED_FD to = make_parents(store, path);
    if (to < 0) return strerror(errno);
    bool copied = S_ISLNK(status->st_mode) ? copy_link(parent, to, path_name(path))
                                           : copy_file(parent, to, path_name(path), status);
    return copied ? NULL : strerror(errno);
}

void kept_store_add(struct kept_store *store, int parent, const char *path, const struct stat *status) {
    const char *problem = copy_entry(store, parent, path, status);
    if (problem)
        kept_store_note_loss(store, path, problem);
    else
        list(&store->summary.kept, path);
}

static uint64_t bytes_in(const char *path) {
    FTS *tree = fts_open((char *const[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    uint64_t bytes = 0;
    if (!tree) return 0;
    for (const FTSENT *entry; (entry = fts_read(tree));)
        bytes += entry->fts_info == FTS_F    ? (uint64_t)entry->fts_statp->st_size + ENTRY_BYTES
                 : entry->fts_info == FTS_DP ? 0
                                             : ENTRY_BYTES;
    fts_close(tree);
    return bytes;
}

/* Only a run that added to the store measures it. */
void kept_store_end(const struct kept_store *store) {
    const char *own = store->summary.directory;
    SCOPED_FD directory = store->path ? open(store->path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    strings runs = {0};
    if (directory < 0 || !directory_names_at(directory, ".", SIZE_MAX, &runs)) return;
    const char *oldest = name_of_time(time(NULL) - (time_t)KEPT_DAYS * SECONDS_PER_DAY);
    uint64_t bytes = own ? bytes_in(own) : 0;
    for (size_t i = runs.count; i--;) {
        if (own && text_equal(runs.items[i], path_name(own))) continue;
        if (own) bytes += bytes_in(path_join(store->path, runs.items[i]));
        if (bytes > MAX_STORE_BYTES || strcmp(runs.items[i], oldest) < 0)
            remove_tree(directory, runs.items[i]);
    }
}
