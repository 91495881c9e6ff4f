/* A program's output to its terminal, and the terminal's input during a question. */
#include "runner/supervisor/terminal_answer.h"
#include "runner/supervisor/terminal_filter.h"
#include "tests/fuzz/common/input.h"

/* Nothing counts before the reader is armed, and it writes out no more than the relay has room for. */
static void read_as_keys(struct bytes input) {
    static const char *const words[] = {"always", "once", NULL};
    const unsigned char *keys = (const unsigned char *)input.data;
    const size_t half = input.length / 2;
    struct answer_reader reader = {words, .keeps_paste_marks = input.length & 1};
    struct buffer before = {0}, after = {0};
    answer_reader_feed(&reader, keys, half, &before);
    REQUIRE(!reader.answer && !*reader.typed && before.length <= half);
    answer_reader_arm(&reader, &after);
    answer_reader_feed(&reader, keys + half, input.length - half, &after);
    answer_reader_finish(&reader, &after);
    REQUIRE(after.length <= input.length - half + MAX_READER_HELD_BYTES);
}

void fuzz(struct bytes input) {
    struct terminal_filter filter = {.maybe_8_bit = input.length & 1, .under_screen = input.length & 2};
    char *out = arena_alloc(input.length * FILTER_GROWTH + MAX_HELD_BYTES, 1);
    size_t length = terminal_filter_run(&filter, input.data, input.length, out);
    REQUIRE(!memmem(out, length, "\033]52;", strlen("\033]52;")));
    terminal_filter_cover(&filter);
    terminal_filter_suspend(&filter);
    terminal_filter_resume(&filter);
    read_as_keys(input);
}
