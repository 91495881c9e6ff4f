#include "backends/linux/file_mediator/git/checked_file.h"

#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/discovery.h"
#include "backends/linux/file_mediator/git/secret_config.h"
#include "backends/linux/file_mediator/recording.h"
#include "backends/linux/file_mediator/resolve.h"
#include "backends/linux/file_mediator/views.h"
#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdio.h>

static bool decides_hash_size(const struct git_file *file) {
    return file->kind == GIT_FILE_CONFIG || file->kind == GIT_FILE_COMMONDIR;
}

size_t checked_file_before_change(const struct git_file *file) {
    return decides_hash_size(file) ? git_hash_bytes(file->git_dir, NULL) : 0;
}

/* It has to go even if it cannot be saved. */
static void remove_index(const char *path) {
    recording_add_path(path);
    unlink(path);
}

/* With another size of hash, git would find other names in an index than those that were checked. Such an
 * index is of no use anyway. */
void checked_file_after_change(const struct git_file *file, size_t hash_bytes) {
    strings records = {0};
    if (file->kind != GIT_FILE_INDEX) discovery_invalidate();
    if (!decides_hash_size(file) || git_hash_bytes(file->git_dir, NULL) == hash_bytes) return;
    const char *worktrees = path_join(file->git_dir, "worktrees");
    remove_index(path_join(file->git_dir, "index"));
    if (directory_names(worktrees, SIZE_MAX, &records))
        EACH (record, &records) remove_index(text_format("%s/%s/index", worktrees, *record));
}

/* The times are kept, since git compares an index's with those of the files that it lists. */
int checked_file_write(int directory, const char *name, struct bytes content, const struct stat *status) {
    struct atomic_file file = atomic_file_open_guarded(directory, name, S_IRUSR);
    bool written = file.fd >= 0 && fd_write_all(file.fd, content.data, content.length) &&
                   fchmod(file.fd, (status->st_mode & ACCESSPERMS) | S_IRUSR) == 0;
    if (written) written = futimens(file.fd, (struct timespec[]){status->st_atim, status->st_mtim}) == 0;
    return atomic_file_finish(&file, written) ? 0 : errno;
}

int checked_file_install(const struct judgement *judgement, struct target *target, int source,
                         const char **why) {
    struct content content = {target->path, judgement, .before = {"", 0}};
    enum git_file_kind kind = judgement->git.kind;
    struct stat status;
    if (fstat(source, &status) < 0) return errno;
    *why = git_content_read(source, kind, &content.after);
    /* A view holds the job's own content, which vouches for nothing. */
    if (!*why && kind != GIT_FILE_INDEX && !views_top_of(target->path))
        *why = git_content_read_path(target->path, kind, &content.before);
    if (!*why) secret_config_restore(&content);
    if (!*why) *why = git_content_problem(&content);
    if (*why) return EACCES;
    int errnum = views_drop(target->path);
    if (!errnum) errnum = recording_add_path(target->path);
    size_t hash_bytes = checked_file_before_change(&judgement->git);
    if (!errnum) errnum = checked_file_write(target->directory, target->name, content.after, &status);
    checked_file_after_change(&judgement->git, hash_bytes);
    return errnum;
}

/* To remove a config file is to change each of its keys. */
int checked_file_may_leave(const struct call *call, const struct judgement *judgement,
                           const struct target *target) {
    struct content content = {target->path, judgement, .after = {"", 0}};
    if (judgement->git.kind != GIT_FILE_CONFIG) return 0;
    const char *why = git_content_read_path(target->path, GIT_FILE_CONFIG, &content.before);
    if (!why) why = git_content_problem(&content);
    return why ? admit_refuse(call, target->path, judgement, why) : 0;
}

int checked_file_remove(const struct call *call, const struct judgement *judgement,
                        const struct target *target) {
    bool had_view = views_top_of(target->path);
    int errnum = checked_file_may_leave(call, judgement, target);
    if (!errnum) errnum = views_drop(target->path);
    if (!errnum) errnum = recording_add_path(target->path);
    if (errnum) return errnum;
    size_t hash_bytes = checked_file_before_change(&judgement->git);
    if (unlinkat(target->directory, target->name, 0) < 0 && !(had_view && errno == ENOENT)) return errno;
    checked_file_after_change(&judgement->git, hash_bytes);
    return 0;
}
