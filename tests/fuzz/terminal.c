/* A program's output to its terminal. */
#include "runner/supervisor/terminal_filter.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    struct terminal_filter filter = {.maybe_8_bit = input.length & 1, .under_screen = input.length & 2};
    char *out = arena_alloc(input.length * FILTER_GROWTH + MAX_HELD_BYTES, 1);
    size_t length = terminal_filter_run(&filter, input.data, input.length, out);
    REQUIRE(!memmem(out, length, "\033]52;", strlen("\033]52;")));
    terminal_filter_suspend(&filter);
    terminal_filter_resume(&filter);
}
