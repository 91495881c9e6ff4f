#include "backends/linux/file_mediator/case_folding.h"

#include "base/fd.h"
#include "base/path.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <utf8proc.h>

/* FAT, NTFS and SMB drop the dots and spaces at the end of a name. */
static void add_component(struct buffer *out, const char *name, size_t length) {
    utf8proc_uint8_t *mapped = NULL;
    size_t ascii = 0, start = out->length;
    while (ascii < length && isascii(name[ascii])) ascii++;
    utf8proc_ssize_t size =
        ascii == length ? 0
                        : utf8proc_map((const utf8proc_uint8_t *)name, (utf8proc_ssize_t)length, &mapped,
                                       UTF8PROC_CASEFOLD | UTF8PROC_DECOMPOSE | UTF8PROC_IGNORE);
    if (size == UTF8PROC_ERROR_NOMEM) arena_exhausted();
    buffer_add(out, size > 0 ? (const char *)mapped : name, size > 0 ? (size_t)size : length);
    free(mapped);
    for (char *at = out->data + start; *at; at++) *at = (char)tolower((unsigned char)*at);
    while (out->length > start + 1 && strchr(". ", out->data[out->length - 1]))
        out->data[--out->length] = '\0';
}

const char *fold_case(const char *text) {
    struct buffer out = {0};
    buffer_grow(&out, strlen(text));
    for (const char *end = NULL; *text; text = *end ? end + 1 : end) {
        end = strchrnul(text, '/');
        add_component(&out, text, (size_t)(end - text));
        buffer_add(&out, "/", *end == '/');
    }
    return buffer_text(&out);
}

/* What lies behind a network, FUSE or virtual machine's file system cannot be known, so those count. */
static bool directory_may_fold_case(const char *directory) {
    struct statfs system;
    unsigned long flags = 0;
    if (statfs(directory, &system) < 0) return errno != ENOENT;
    switch (system.f_type) {
    case BTRFS_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case PROC_SUPER_MAGIC: return false;
    case EXT4_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC: break;
    default: return true;
    }
    SCOPED_FD fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || (ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 && flags & FS_CASEFOLD_FL);
}

/* A new directory inherits the flag, but an empty one can be given another, so each is asked. One that cannot
 * be opened lies above the grants. */
bool path_may_fold_case(const char *path) {
    for (bool is_parent = true; path[1]; is_parent = false) {
        path = path_parent(path);
        SCOPED_FD fd = is_parent ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if ((is_parent || fd >= 0) && directory_may_fold_case(path)) return true;
    }
    return false;
}

bool path_is_named(const char *path, const char *name) {
    const char *last = path_name(path);
    if (text_equal(last, name)) return true;
    /* Only a name that is not ASCII can start with another letter and still be the same. */
    if (isascii(*last) && tolower((unsigned char)*last) != tolower((unsigned char)*name)) return false;
    return text_equal(fold_case(last), fold_case(name)) && directory_may_fold_case(path_parent(path));
}
