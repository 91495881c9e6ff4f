#include "runner/report/report_file.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/path.h"
#include "policy/rules.h"

#include <fcntl.h>

bool report_file_locate(const char *option, const char *path, const struct file_spec *files,
                        struct resolved_path *out, struct error *err) {
    *out = resolve_path_parent(path);
    if (S_ISLNK(out->mode) && !rules_holding(&files->write, out->path)) *out = resolve_path(path);
    EACH (link, &out->links) {
        const struct rule *grant = rules_holding(&files->write, link->path);
        if (grant && (!path_within(out->path, grant->text) || spec_access(files, out->path) != ACCESS_WRITE))
            return error_set(
                err, 0, "%s %s: %s is a symlink that leads out of what the run may write; name the real path",
                option, path, link->path);
    }
    return true;
}

static bool locate(const struct report_file *file, struct resolved_path *out, struct error *err) {
    return report_file_locate(file->option, file->path, file->files, out, err);
}

static bool remove_earlier(const struct resolved_path *resolved) {
    if (!resolved->mode) return true;
    SCOPED_FD directory = fd_open_exact(AT_FDCWD, path_parent(resolved->path));
    return (directory >= 0 && unlinkat(directory, path_name(resolved->path), 0) == 0) || errno == ENOENT;
}

void report_file_clear(const char *path) {
    const struct resolved_path resolved = resolve_path(path);
    struct stat status;
    EACH (link, &resolved.links)
        if (geteuid() == 0 || lstat(link->path, &status) < 0 || status.st_uid != 0) return;
    if (S_ISREG(resolved.mode)) remove_earlier(&resolved);
}

/* Kubernetes mounts its termination log as a single file. Nothing can be renamed over a mount point. */
static bool is_mounted_file(const struct resolved_path *resolved) {
    struct statx status;
    return S_ISREG(resolved->mode) && statx(AT_FDCWD, resolved->path, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
           status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

bool report_file_open(struct report_file *file, const char *option, const char *path,
                      const struct file_spec *files, struct error *err) {
    struct resolved_path resolved;
    *file = (struct report_file){option, path, files, -1, false};
    if (!locate(file, &resolved, err)) return false;
    bool special = path_within(resolved.path, "/proc") || S_ISCHR(resolved.mode) ||
                   (S_ISFIFO(resolved.mode) && !rules_holding(&files->write, resolved.path));
    bool mounted = !special && is_mounted_file(&resolved);
    if (special || mounted) {
        file->stream =
            open(resolved.path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC | (mounted ? O_TRUNC : 0));
        if (file->stream < 0) return error_set(err, errno, "%s %s", option, path);
    } else if (S_ISDIR(resolved.mode)) {
        return error_set(err, EISDIR, "%s %s", option, path);
    } else if (access(path_parent(resolved.path), W_OK | X_OK) < 0) {
        return error_set(err, errno, "%s %s: its directory", option, path);
    } else if (!remove_earlier(&resolved)) {
        return error_set(err, errno, "%s %s: remove the earlier one", option, path);
    }
    file->usable = true;
    return true;
}

bool report_file_save(struct report_file *file, const char *text, struct error *err) {
    struct resolved_path resolved;
    if (file->stream >= 0)
        return fd_write_all(file->stream, text, strlen(text)) ||
               error_set(err, errno, "%s %s", file->option, file->path);
    if (!locate(file, &resolved, err)) return false;
    SCOPED_FD directory = fd_open_exact(AT_FDCWD, path_parent(resolved.path));
    if (directory < 0) return error_set(err, errno, "%s %s", file->option, file->path);
    struct atomic_file replacement = atomic_file_open(directory, path_name(resolved.path), 0666);
    return atomic_file_finish(&replacement, atomic_file_write(&replacement, text)) ||
           error_set(err, errno, "%s %s", file->option, file->path);
}
