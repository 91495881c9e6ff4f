#include "backends/changes/file_state.h"

#include "backends/changes/objects.h"
#include "base/fd.h"
#include "base/format/digest.h"
#include "base/path.h"

#include <fcntl.h>
#include <limits.h>

enum { DIGEST_DIGITS = 64, NANOSECONDS = 1000000000 };

bool file_state_equal(const struct file_state *a, const struct file_state *b) {
    if (a->mode != b->mode || a->mode == MODE_UNREADABLE) return false;
    return !(S_ISREG(a->mode) || S_ISLNK(a->mode)) || text_equal(a->content, b->content);
}

static bool read_content(int parent, const char *name, int objects, struct file_state *state) {
    ARENA_SCOPE;
    struct bytes content;
    SCOPED_FD fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || !object_read_file(fd, &content)) return false;
    ARENA_USE(callers_arena);
    state->size = content.length;
    state->content = digest_hex_of(content.data, content.length);
    return objects < 0 || object_put(objects, state->content, content);
}

static bool read_link(int parent, const char *name, struct file_state *state) {
    char text[PATH_MAX];
    ssize_t length = readlinkat(parent, name, text, sizeof text);
    if (length < 0) return false;
    state->mode = S_IFLNK | ACCESSPERMS;
    state->content = text_slice(text, (size_t)length);
    return true;
}

bool file_state_read(int parent, const char *name, int objects, struct file_state *out) {
    struct stat status;
    *out = (struct file_state){0};
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return errno == ENOENT;
    out->mode = status.st_mode & (S_IFMT | STATE_PERMISSIONS);
    out->modified = status.st_mtim;
    if (S_ISREG(status.st_mode)) return read_content(parent, name, objects, out);
    return !S_ISLNK(status.st_mode) || read_link(parent, name, out);
}

int open_parent(int root, const char *path) {
    /* With the final dot, a symlink cannot be the last component, which fd_open_exact would open. */
    int fd = fd_open_exact(root, text_format("%s%s/.", root == AT_FDCWD ? "" : ".", path_parent(path)));
    if (fd < 0 && (errno == ELOOP || errno == ENOTDIR)) errno = ENOENT;
    return fd;
}

struct file_state file_state_at(const char *path) {
    struct file_state state = {0};
    SCOPED_FD parent = open_parent(AT_FDCWD, path);
    bool known = parent < 0 ? errno == ENOENT : file_state_read(parent, path_name(path), -1, &state);
    return known ? state : (struct file_state){.mode = MODE_UNREADABLE};
}

static bool is_valid(const struct file_state *state) {
    size_t length = strlen(state->content);
    if (state->mode & ~(uint32_t)(S_IFMT | STATE_PERMISSIONS)) return false;
    if (state->modified.tv_nsec < 0 || state->modified.tv_nsec >= NANOSECONDS) return false;
    if (state->size > MAX_OBJECT_BYTES) return false;
    if (S_ISREG(state->mode))
        return length == DIGEST_DIGITS && strspn(state->content, "0123456789abcdef") == length;
    if (S_ISLNK(state->mode)) return length && length < PATH_MAX;
    return !length && (!state->mode || S_ISDIR(state->mode));
}

void code_file_state(struct codec *codec, struct file_state *state) {
    code_number(codec, &state->mode);
    code_plain(codec, &state->size, sizeof state->size);
    code_text(codec, &state->content);
    code_plain(codec, &state->modified, sizeof state->modified);
    if (!codec->output && !codec->damaged) codec->damaged = !is_valid(state);
}
