#include "base/arena.h"
#include "shim/split_path.h"
#include "tests/unit/support.h"

#include <stdio.h>
#include <string.h>

enum { MAX_LENGTH = 40 };

/* In an allocation of its own size, so that a sanitizer sees any read past its end. */
static char *exactly(const char *bytes, uint32_t length) {
    return memcpy(arena_alloc(length, 1), bytes, length);
}

static void a_text_equals_its_bytes_however_it_is_split(void **state) {
    char bytes[MAX_LENGTH];
    (void)state;
    random_seed(1);
    for (size_t i = 0; i < MAX_LENGTH; i++) bytes[i] = (char)random_below(256);
    for (uint32_t length = 0; length <= MAX_LENGTH; length++)
        for (uint32_t split = 0; split <= length; split++) {
            struct split_path text = {exactly(bytes, split), exactly(bytes + split, length - split), split,
                                      length};
            uint32_t begun = (uint32_t)random_below(length + 1), hash = split_path_hash(&text, 0);
            char *other = exactly(bytes, length);
            assert_true(split_path_starts_with(&text, other, length) &&
                        split_path_starts_with(&text, exactly(bytes, begun), begun));
            for (uint32_t at = 0; at < length; at++) {
                assert_int_equal(split_path_at(&text, at), bytes[at]);
                other[at] ^= 1;
                assert_false(split_path_starts_with(&text, other, length));
                assert_int_equal(split_path_starts_with(&text, other, begun), at >= begun);
                assert_int_not_equal(
                    split_path_hash(&(struct split_path){other, other + split, split, length}, 0), hash);
                other[at] ^= 1;
            }
        }
}

/* At random, 1,000 names would take about 791 of 2,048 slots. */
static void names_that_differ_in_a_digit_spread_over_the_slots(void **state) {
    static const char *const endings[] = {"", ".h", "/include/stdio.h"};
    (void)state;
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        bool taken[2048] = {0};
        int count = 0;
        for (int number = 0; number < 1000; number++) {
            char name[MAX_LENGTH];
            uint32_t length = (uint32_t)snprintf(name, sizeof name, "/src/%d%s", number, endings[i]);
            bool *slot =
                &taken[split_path_hash(&(struct split_path){name, name, 0, length}, 0) % sizeof taken];
            count += !*slot;
            *slot = true;
        }
        assert_in_range(count, 740, 1000);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_equals_its_bytes_however_it_is_split),
        cmocka_unit_test(names_that_differ_in_a_digit_spread_over_the_slots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
