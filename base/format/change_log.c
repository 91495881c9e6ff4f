#include "base/format/change_log.h"

#include "base/format/git_index.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

struct file_mark file_mark_of(const struct stat *status) {
    return (struct file_mark){status->st_dev,
                              status->st_ino,
                              (uint64_t)status->st_size,
                              0,
                              status->st_mtim,
                              status->st_ctim,
                              status->st_mode,
                              status->st_uid,
                              status->st_gid,
                              (uint32_t)status->st_nlink};
}

bool file_mark_read(int directory, const char *name, struct file_mark *out, const char **link) {
    struct stat status;
    char text[PATH_MAX];
    *out = (struct file_mark){0};
    *link = "";
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    *out = file_mark_of(&status);
    if (S_ISREG(out->mode) && text_equal(path_name(name), "index"))
        out->index_entries = git_index_entries_hash(directory, name);
    ssize_t length = S_ISLNK(out->mode) ? readlinkat(directory, name, text, sizeof text) : 0;
    if (length > 0) *link = text_slice(text, (size_t)length);
    return length >= 0;
}

void code_log_record(struct codec *codec, struct log_record *record) {
    code_number(codec, &record->kind);
    code_number(codec, &record->object);
    code_plain(codec, &record->mark, sizeof record->mark);
    code_text(codec, &record->path);
    code_text(codec, &record->link);
}
