#include "backends/linux/guard/targets.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

/* The file holds a source and its target in turn, each ended by a NUL. */
enum { MAX_TARGETS_BYTES = 4 << 20, RECENT_BYTES = 256 << 10 };

const char *targets_file(const char *state) { return path_join(state, "git-targets"); }

/* A source is listed just before it is written, or before its directory is moved into place. */
static bool may_exist(const char *source, bool is_recent) {
    return is_recent || access(source, F_OK) == 0 || errno == EACCES;
}

static bool read_pairs(const char *state, strings *out) {
    struct buffer content = {0};
    if (!file_read(targets_file(state), MAX_TARGETS_BYTES, &content)) return errno == ENOENT;
    const char *end = buffer_text(&content) + content.length;
    for (const char *source = buffer_text(&content), *target = NULL; source < end;
         source = target + strlen(target) + 1) {
        target = source + strlen(source) + 1;
        if (target >= end) break;
        if (!may_exist(source, end - source <= RECENT_BYTES)) continue;
        PUSH(out, source);
        PUSH(out, target);
    }
    return true;
}

bool targets_list(const char *state, strings *out) {
    strings pairs = {0};
    if (!read_pairs(state, &pairs)) return false;
    for (size_t i = 1; i < pairs.count; i += 2)
        if (may_exist(pairs.items[i - 1], false)) PUSH(out, pairs.items[i]);
    return true;
}

bool targets_remember(const char *state, const char *source, const char *target) {
    SCOPED_FD lock = open(text_format("%s.lock", targets_file(state)), O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    struct buffer content = {0};
    strings pairs = {0};
    if (lock < 0 || flock(lock, LOCK_EX) < 0 || !read_pairs(state, &pairs)) return false;
    for (size_t i = 1; i < pairs.count; i += 2)
        if (text_equal(pairs.items[i - 1], source) && text_equal(pairs.items[i], target)) return true;
    PUSH(&pairs, source);
    PUSH(&pairs, target);
    EACH (text, &pairs) buffer_add(&content, *text, strlen(*text) + 1);
    errno = EFBIG;
    if (content.length > MAX_TARGETS_BYTES) return false;
    struct atomic_file file = atomic_file_open(AT_FDCWD, targets_file(state), 0600);
    return atomic_file_finish(&file, file.fd >= 0 && fd_write_all(file.fd, content.data, content.length));
}
