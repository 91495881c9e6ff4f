/* TARGET FILE...: gives each file to a fuzz target, with no fuzzer. */
#include "base/fd.h"
#include "tests/fuzz/common/input.h"

#include <fcntl.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        struct buffer content = {0};
        SCOPED_FD fd = open(argv[i], O_RDONLY | O_CLOEXEC);
        REQUIRE(fd >= 0 && fd_read_all(fd, MAX_SEALED_BYTES, &content));
        /* With no spare byte after it, so that a sanitizer sees a read past its end. */
        LLVMFuzzerTestOneInput(memcpy(arena_alloc(content.length, 1), buffer_text(&content), content.length),
                               content.length);
    }
    printf("%s: replayed %d inputs\n", argv[0], argc - 1);
    return argc < 2;
}
