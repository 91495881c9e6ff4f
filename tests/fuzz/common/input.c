#include "tests/fuzz/common/input.h"

#include "base/format/json.h"

#include <sys/mman.h>
#include <unistd.h>

int input_file(struct bytes input) {
    static int fd = -1;
    if (fd < 0) fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(ftruncate(fd, 0) == 0 && pwrite(fd, input.data, input.length, 0) == (ssize_t)input.length);
    return fd;
}

const char *input_path(struct bytes input) { return text_format("/proc/self/fd/%d", input_file(input)); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz((struct bytes){data, size});
    arena_free(NULL);
    return 0;
}
