#include "backends/changes/history/content.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/progress.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>

enum { CHUNK_BYTES = 64 << 10, SENT_BYTES = 16 << 20, MAX_ATTRIBUTE_BYTES = 64 << 10 };

bool content_set_mode(int directory, const char *name, mode_t mode) {
    return fchmodat(directory, name, mode & ALLPERMS, AT_SYMLINK_NOFOLLOW) == 0;
}

int content_open(int directory, const char *name) {
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    struct stat status;
    int fd = openat(directory, name, flags);
    if (fd >= 0 || errno != EACCES || fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return fd;
    if (!content_set_mode(directory, name, status.st_mode | S_IRUSR)) return errno = EACCES, -1;
    fd = openat(directory, name, flags);
    content_set_mode(directory, name, status.st_mode);
    return fd;
}

static bool copy_range(int from, int to, off_t start, off_t end) {
    ssize_t sent = lseek(to, start, SEEK_SET) < 0 ? -1 : 1;
    for (; start < end && sent > 0; progress_advance(0))
        sent = sendfile(to, from, &start, end - start < SENT_BYTES ? (size_t)(end - start) : SENT_BYTES);
    return sent >= 0;
}

bool content_copy(int from, int to) {
    struct stat status;
    if (fstat(from, &status) < 0) return false;
    if (!S_ISREG(status.st_mode)) return errno = EINVAL, false;
    if (!status.st_size || ioctl(to, FICLONE, from) == 0) return true;
    if (status.st_blocks * S_BLKSIZE >= status.st_size) return copy_range(from, to, 0, status.st_size);
    for (off_t start = 0, end = 0; (start = lseek(from, end, SEEK_DATA)) >= 0;)
        if ((end = lseek(from, start, SEEK_HOLE)) < 0 || !copy_range(from, to, start, end)) return false;
    return errno == ENXIO && ftruncate(to, status.st_size) == 0;
}

void content_copy_attributes(int from, int to) {
    static char names[MAX_ATTRIBUTE_BYTES], value[MAX_ATTRIBUTE_BYTES];
    ssize_t length = flistxattr(from, names, sizeof names);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        ssize_t size = fgetxattr(from, name, value, sizeof value);
        if (size >= 0) fsetxattr(to, name, value, (size_t)size, 0);
    }
}

/* A security label is the host's to choose, and may not have been copied. */
static bool is_users_attribute(const char *name) {
    return text_after(name, "user.") || text_equal(name, "system.posix_acl_access");
}

/* The names of the attributes that `first` has, and `second` lacks or has with another value. */
static strings attributes_only_in(int first, int second) {
    static char names[MAX_ATTRIBUTE_BYTES], ours[MAX_ATTRIBUTE_BYTES], theirs[MAX_ATTRIBUTE_BYTES];
    strings found = {0};
    ssize_t length = flistxattr(first, names, sizeof names);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        ssize_t size = is_users_attribute(name) ? fgetxattr(first, name, ours, sizeof ours) : -1;
        if (size >= 0 && (fgetxattr(second, name, theirs, sizeof theirs) != size ||
                          memcmp(ours, theirs, (size_t)size) != 0))
            PUSH(&found, text_slice(name, strlen(name)));
    }
    return found;
}

bool content_attributes_equal(int directory, const char *name, const char *object) {
    ARENA_SCOPE;
    SCOPED_FD saved = content_open(AT_FDCWD, object);
    SCOPED_FD file = content_open(directory, name);
    return !attributes_only_in(saved, file).count && !attributes_only_in(file, saved).count;
}

void content_restore_attributes(int directory, const char *name, const char *object) {
    ARENA_SCOPE;
    SCOPED_FD saved = content_open(AT_FDCWD, object);
    SCOPED_FD file = content_open(directory, name);
    if (saved < 0 || file < 0) return;
    const strings added = attributes_only_in(file, saved);
    EACH (attribute, &added) fremovexattr(file, *attribute);
    content_copy_attributes(saved, file);
}

bool content_save(int directory, const char *name, const char *object, bool may_link) {
    if (may_link && linkat(directory, name, AT_FDCWD, object, 0) == 0) return true;
    SCOPED_FD from = content_open(directory, name);
    if (from < 0) return false;
    struct atomic_file file = atomic_file_open(AT_FDCWD, object, S_IRUSR | S_IWUSR);
    bool copied = file.fd >= 0 && content_copy(from, file.fd);
    if (copied) content_copy_attributes(from, file.fd);
    return atomic_file_finish(&file, copied);
}

static bool compare(int directory, const char *name, const char *object, bool may_be_shorter) {
    static char ours[CHUNK_BYTES], theirs[CHUNK_BYTES];
    SCOPED_FD first = content_open(AT_FDCWD, object);
    SCOPED_FD second = content_open(directory, name);
    for (;;) {
        ssize_t whole = read(first, ours, sizeof ours), length = read(second, theirs, sizeof theirs);
        if (length < 0 || length > whole || memcmp(ours, theirs, (size_t)length) != 0) return false;
        if (length < whole) return may_be_shorter;
        if (!length) return true;
        progress_advance(0);
    }
}

bool content_equal(int directory, const char *name, const char *object) {
    return compare(directory, name, object, false);
}

bool content_is_start(int directory, const char *name, const char *object) {
    return compare(directory, name, object, true);
}
