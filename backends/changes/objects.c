#include "backends/changes/objects.h"

#include "base/fd.h"
#include "base/format/digest.h"
#include "base/os/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>

bool object_read_file(int fd, struct bytes *out) {
    struct stat status;
    if (fstat(fd, &status) < 0) return false;
    if (!S_ISREG(status.st_mode) || status.st_size > MAX_OBJECT_BYTES) {
        errno = S_ISREG(status.st_mode) ? EFBIG : EINVAL;
        return false;
    }
    struct buffer content = {.capacity = (size_t)status.st_size + 1};
    content.data = arena_alloc(content.capacity, 1);
    if (!fd_read_all(fd, MAX_OBJECT_BYTES, &content)) return false;
    *out = (struct bytes){content.data, content.length};
    return true;
}

bool object_put(int objects, const char *digest, struct bytes content) {
    struct stat status;
    if (fstatat(objects, digest, &status, 0) == 0 && (size_t)status.st_size == content.length) return true;
    struct atomic_file file = atomic_file_open(objects, digest, 0600);
    return atomic_file_finish(&file, file.fd >= 0 && fd_write_all(file.fd, content.data, content.length));
}

bool object_get(int objects, const char *digest, struct bytes *out) {
    SCOPED_FD fd = openat(objects, digest, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || !object_read_file(fd, out)) return false;
    bool intact = text_equal(digest_hex_of(out->data, out->length), digest);
    errno = EBADMSG;
    return intact;
}

void objects_keep_only(int objects, strings *digests) {
    strings names = {0};
    size_t next = 0;
    if (!directory_names_at(objects, ".", SIZE_MAX, &names)) return;
    strings_sort_unique(digests);
    EACH (name, &names) {
        while (next < digests->count && strcmp(digests->items[next], *name) < 0) next++;
        if (next == digests->count || !text_equal(digests->items[next], *name)) unlinkat(objects, *name, 0);
    }
}
