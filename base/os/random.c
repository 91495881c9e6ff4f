#include "base/os/random.h"

#include "base/text.h"

#include <sys/random.h>

const char *random_hex(int digits) {
    uint64_t words[2] = {0};
    if (getrandom(words, sizeof words, 0) != sizeof words) return NULL;
    return text_slice(text_format("%016jx%016jx", (uintmax_t)words[0], (uintmax_t)words[1]), (size_t)digits);
}
