#include "backends/common/job_dir.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/os/random.h"
#include "base/os/remove.h"
#include "base/path.h"
#include "policy/tool/settings_file.h"
#include "policy/tool/sources.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

static const char *parent_of(const char *name) {
    const char *slash = strrchr(name, '/');
    return slash ? text_slice(name, (size_t)(slash - name)) : ".";
}

static const char *last_of(const char *name) {
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

static bool give_to_account(const struct job_dir *dir, int directory, const char *name) {
    const struct account *account = dir->account;
    return !account->switched ||
           fchownat(directory, name, account->uid, account->gid, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
}

int job_dir_open(const struct job_dir *dir, const char *name) {
    SCOPED_FD parent = text_equal(name, ".") ? fcntl(dir->fd, F_DUPFD_CLOEXEC, 0) : job_dir_parent(dir, name);
    struct stat status;
    if (parent < 0 || text_equal(name, ".")) return fd_take(&parent);
    name = last_of(name);
    bool exists = fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && !S_ISDIR(status.st_mode) && unlinkat(parent, name, 0) < 0) return -1;
    bool is_new = !exists || !S_ISDIR(status.st_mode);
    if (is_new && mkdirat(parent, name, S_IRWXU) < 0 && errno != EEXIST) return -1;
    SCOPED_FD directory = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0 || (is_new && !give_to_account(dir, directory, ""))) return -1;
    /* A job may have locked its owner out. */
    if (!is_new && (status.st_mode & S_IRWXU) != S_IRWXU &&
        chmod(text_format("/proc/self/fd/%d", directory), S_IRWXU) < 0)
        return -1;
    return fd_take(&directory);
}

int job_dir_parent(const struct job_dir *dir, const char *name) { return job_dir_open(dir, parent_of(name)); }

struct stat job_dir_status(const struct job_dir *dir, const char *name) {
    SCOPED_FD entry = fd_open_exact(dir->fd, name);
    struct stat status;
    return entry >= 0 && fstat(entry, &status) == 0 ? status : (struct stat){0};
}

strings job_dir_names(const struct job_dir *dir, const char *name) {
    SCOPED_FD directory = fd_open_exact(dir->fd, name);
    strings names = {0};
    return directory >= 0 && directory_names_at(directory, ".", SIZE_MAX, &names) ? names : (strings){0};
}

strings job_dir_glob(const struct job_dir *dir, const char *pattern) {
    strings parents = {0}, found = {0};
    if (strchr(pattern, '/'))
        parents = job_dir_glob(dir, parent_of(pattern));
    else
        PUSH(&parents, ".");
    EACH (parent, &parents) {
        const strings names = job_dir_names(dir, *parent);
        EACH (name, &names)
            if (fnmatch(last_of(pattern), *name, FNM_PERIOD) == 0)
                PUSH(&found, text_equal(*parent, ".") ? *name : text_format("%s/%s", *parent, *name));
    }
    return found;
}

const char *job_dir_link_text(const struct job_dir *dir, const char *name) {
    SCOPED_FD link = fd_open_exact(dir->fd, name);
    char text[PATH_MAX];
    ssize_t length = link < 0 ? -1 : readlinkat(link, "", text, sizeof text);
    return length < 0 ? NULL : text_slice(text, (size_t)length);
}

bool job_dir_read(const struct job_dir *dir, const char *name, struct buffer *out) {
    SCOPED_FD file = sources_open(dir->fd, name);
    return file >= 0 && fd_read_all(file, MAX_SETTINGS_BYTES, out);
}

struct json_object *job_dir_read_settings(const struct job_dir *dir, const char *name) {
    struct error err;
    const char *text = sources_text(dir->fd, name, &err);
    return text ? settings_parse(name, text, &err) : NULL;
}

bool job_dir_write(const struct job_dir *dir, const char *name, const void *data, size_t length,
                   mode_t mode) {
    SCOPED_FD parent = job_dir_parent(dir, name);
    if (parent < 0 || (S_ISDIR(job_dir_status(dir, name).st_mode) && !job_dir_remove(dir, name)))
        return false;
    struct atomic_file file = atomic_file_open(parent, last_of(name), mode);
    bool written = file.fd >= 0 && fd_write_all(file.fd, data, length) && give_to_account(dir, file.fd, "");
    return atomic_file_finish(&file, written);
}

bool job_dir_write_text(const struct job_dir *dir, const char *name, const char *text) {
    return job_dir_write(dir, name, text, strlen(text), S_IRUSR | S_IWUSR);
}

bool job_dir_link(const struct job_dir *dir, const char *name, const char *text) {
    const char *old = job_dir_link_text(dir, name), *random = random_hex(16);
    if (old && text_equal(old, text)) return true;
    SCOPED_FD parent = job_dir_parent(dir, name);
    if (parent < 0 || !random || (S_ISDIR(job_dir_status(dir, name).st_mode) && !job_dir_remove(dir, name)))
        return false;
    const char *temporary = text_format(".aasm-draft-%s", random);
    return symlinkat(text, parent, temporary) == 0 && renameat(parent, temporary, parent, last_of(name)) == 0;
}

bool job_dir_remove(const struct job_dir *dir, const char *name) {
    SCOPED_FD parent = job_dir_parent(dir, name);
    if (parent < 0) return false;
    if (unlinkat(parent, last_of(name), 0) < 0 && errno == EISDIR) remove_tree(parent, last_of(name));
    errno = ENOTEMPTY;
    return !job_dir_status(dir, name).st_mode;
}
