#include "backends/changes/stored.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/path.h"

#include <fcntl.h>
#include <limits.h>

static const char magic[4] = {'a', 'a', 's', 'm'};

struct bytes stored_encode(stored_layout *layout, const void *value) {
    struct buffer output = {0};
    struct codec codec = {.output = &output};
    buffer_add(&output, magic, sizeof magic);
    code_revision(&codec, STORED_VERSION);
    layout(&codec, (void *)value);
    return (struct bytes){output.data, output.length};
}

bool stored_decode(struct bytes bytes, stored_layout *layout, void *value, struct error *err) {
    struct codec codec = {.input = bytes};
    char start[sizeof magic] = {0};
    uint32_t version = 0;
    code_plain(&codec, start, sizeof start);
    code_number(&codec, &version);
    codec.damaged |= memcmp(start, magic, sizeof magic) != 0;
    if (!codec.damaged && version != STORED_VERSION)
        return error_set(err, 0, "it has format %u, and this aasm reads format %d", version, STORED_VERSION);
    if (!codec.damaged) layout(&codec, value);
    return (!codec.damaged && !codec.input.length) || error_set(err, 0, "it is damaged");
}

bool stored_read(int directory, const char *name, stored_layout *layout, void *value, struct error *err) {
    struct buffer content = {0};
    SCOPED_FD fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) return true;
    if (fd < 0 || !fd_read_all(fd, MAX_STORED_BYTES, &content)) return error_set(err, errno, "%s", name);
    return stored_decode((struct bytes){buffer_text(&content), content.length}, layout, value, err) ||
           error_wrap(err, name);
}

bool stored_write(int directory, const char *name, stored_layout *layout, const void *value,
                  struct error *err) {
    ARENA_SCOPE;
    struct bytes bytes = stored_encode(layout, value);
    if (bytes.length > MAX_STORED_BYTES) return error_set(err, EFBIG, "write %s", name);
    struct atomic_file file = atomic_file_open(directory, name, 0600);
    bool written = file.fd >= 0 && fd_write_all(file.fd, bytes.data, bytes.length);
    return atomic_file_finish(&file, written) || error_set(err, errno, "write %s", name);
}

void code_flag(struct codec *codec, bool *flag) {
    uint32_t number = *flag;
    code_number(codec, &number);
    codec->damaged |= number > 1;
    if (!codec->output) *flag = number;
}

void code_path(struct codec *codec, const char **path) {
    code_text(codec, path);
    if (codec->output || codec->damaged) return;
    size_t length = strlen(*path);
    codec->damaged =
        length < 2 || length >= PATH_MAX || !text_equal(*path, path_clean(*path)) || path_has_dotdot(*path);
}
