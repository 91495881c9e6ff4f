#include "base/os/directory_lock.h"

#include "base/text.h"

enum { LEVELS = 6, BITS_PER_LEVEL = 10 };

struct flock directory_lock_range(const char *directory) {
    const strings names = text_split(directory, '/');
    struct flock range = {.l_type = F_WRLCK, .l_len = (off_t)1 << (LEVELS * BITS_PER_LEVEL)};
    EACH (name, &names) {
        if (range.l_len == 1) break;
        range.l_len >>= BITS_PER_LEVEL;
        range.l_start += range.l_len * (text_hash(*name) % (1U << BITS_PER_LEVEL));
    }
    return range;
}
