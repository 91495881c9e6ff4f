#include "base/fd.h"
#include "base/number.h"
#include "base/os/descendants.h"
#include "base/path.h"
#include "tests/unit/support.h"

#include <sys/mman.h>

static void paths_compare_by_component(void **state) {
    (void)state;
    assert_string_equal(path_clean("//a/./b//"), "/a/b");
    assert_string_equal(path_clean("/."), "/");
    assert_string_equal(path_join("/a", "../b"), "/a/../b");
    assert_true(path_within("/a/b", "/a") && path_within("/a", "/a") && path_within("/a", "/"));
    assert_false(path_within("/ab", "/a") || path_within("/", "/a"));
    assert_true(path_compare("/a/z", "/a-b") < 0 && path_compare("/a", "/a/b") < 0);
}

static void numbers_take_units_and_reject_nonsense(void **state) {
    static const char *const bad[] = {
        "", "-1", "+1", "1.5", "1 ", "1X", "0x10", "1e3", "1.K", "9999999T", "18446744073709551616"};
    uint64_t value = 0;
    (void)state;
    assert_true(number_parse_size("2GiB", &value) && value == 2ULL << 30);
    assert_true(number_parse_size("1.5 kb", &value) && value == 1536);
    assert_true(number_parse_duration("1h30m", &value) && value == 5400);
    assert_true(number_parse_milli("0.25", &value) && value == 250);
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(number_parse_size(bad[i], &value) || number_parse_duration(bad[i], &value));
}

static void printable_text_cannot_drive_a_terminal(void **state) {
    (void)state;
    assert_string_equal(text_printable("é 日本 🙂"), "é 日本 🙂");
    assert_string_equal(text_printable("\x1b[2J\n\x7f"), "\\x1b[2J\\x0a\\x7f");
    assert_string_equal(text_printable("\xc2\x9b"), "\\xc2\\x9b");
    assert_string_equal(text_printable("\xe2\x80\xa8"), "\\xe2\\x80\\xa8");
    assert_string_equal(text_printable("\xc0\xaf \xed\xa0\x80 \xe6"), "\\xc0\\xaf \\xed\\xa0\\x80 \\xe6");
}

static void a_proc_field_is_found_after_a_very_long_line(void **state) {
    const char *text =
        text_format("Name:\tKey: 1\nGroups:\t%*s\nKe\nKey:\t42 7\nLast:\t10\n", 100000, "Key: 2");
    SCOPED_FD fd = memfd_create("status", 0);
    const char *file = text_format("fd/%d", fd);
    (void)state;
    assert_true(fd_write_all(fd, text, strlen(text)));
    assert_int_equal(proc_field(getpid(), file, "Key:", 10), 42);
    assert_int_equal(proc_field(getpid(), file, "Last:", 8), 8);
    assert_int_equal(proc_field(getpid(), file, "Absent:", 10), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_compare_by_component),
        cmocka_unit_test(numbers_take_units_and_reject_nonsense),
        cmocka_unit_test(printable_text_cannot_drive_a_terminal),
        cmocka_unit_test(a_proc_field_is_found_after_a_very_long_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
