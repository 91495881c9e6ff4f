#include "backends/changes/patch.h"
#include "backends/changes/stored.h"
#include "base/format/digest.h"
#include "tests/unit/support.h"

static struct change sample_change(const char *path) {
    return (struct change){path, "/p", "run",
                           .after = {S_IFREG | 0644, 1, digest_hex("x"), .modified = {5, 6}}};
}

static change_set sample(void) {
    change_set set = {0};
    PUSH(&set, sample_change("/p/a-b"));
    PUSH(&set, sample_change("/p/a/\xff\n"));
    PUSH(&set, (struct change){"/p/a", "/p", "run", .after = {.mode = S_IFDIR | 0755}});
    PUSH(&set, (struct change){"/p/a-b", "/p", "later", {S_IFLNK | 0777, .content = "\xfe"}, .order = 1});
    change_set_settle(&set);
    return set;
}

static bool decodes(struct bytes bytes, change_set *out, struct error *err) {
    *out = (change_set){0};
    return stored_decode(bytes, code_change_set, out, err);
}

static void a_change_set_survives_its_encoding(void **state) {
    change_set set = sample();
    struct error err;
    (void)state;
    assert_true(decodes(stored_encode(code_change_set, &set), &set, &err));
    assert_int_equal(set.count, 4);
    assert_string_equal(set.items[1].path, "/p/a/\xff\n");
    assert_int_equal(set.items[1].after.modified.tv_nsec, 6);
    assert_string_equal(change_set_find(&set, "/p/a-b")->before.content, "\xfe");
    assert_null(change_set_find(&set, "/p/a/x"));
    assert_true(change_is_implied(&set, &set.items[0]));
    assert_false(change_is_implied(&set, &set.items[1]));
}

static void a_cut_file_or_another_format_is_refused(void **state) {
    change_set set = sample();
    struct bytes whole = stored_encode(code_change_set, &set);
    struct error err;
    (void)state;
    for (size_t length = 0; length < whole.length; length++)
        assert_false(decodes((struct bytes){whole.data, length}, &set, &err));
    ((char *)whole.data)[4]++;
    assert_false(decodes(whole, &set, &err));
    assert_contains(err.text, "it has format 2");
}

static bool is_accepted(struct change change, size_t copies) {
    change_set set = {0};
    struct error err;
    while (set.count < copies) PUSH(&set, change);
    return decodes(stored_encode(code_change_set, &set), &set, &err);
}

static void a_change_that_could_not_have_been_held_is_refused(void **state) {
    static const char *const paths[] = {"", "/", "p/a", "/p/../a", "/p//a", "/p/a/", "/q/a"};
    const struct file_state states[] = {{S_IFREG | 04755, .content = digest_hex("x")},
                                        {S_IFREG | 0644, .content = "../../key"},
                                        {S_IFLNK | 0777, .content = ""},
                                        {S_IFIFO | 0644, .content = ""}};
    struct change change = sample_change("/p/a");
    (void)state;
    assert_true(is_accepted(change, 1));
    assert_false(is_accepted(change, 2));
    for (size_t i = 0; i < COUNT(paths); i++) assert_false(is_accepted(sample_change(paths[i]), 1));
    for (size_t i = 0; i < COUNT(states); i++) {
        change.after = states[i];
        assert_false(is_accepted(change, 1));
    }
}

static void names_are_relative_and_quoted_as_git_does(void **state) {
    (void)state;
    assert_string_equal(patch_name("/p/q", "/p/q/a"), "a");
    assert_string_equal(patch_name("/p/q", "/p/qq/a"), "../qq/a");
    assert_string_equal(patch_name("/", "/a"), "a");
    assert_string_equal(patch_quote("a/", "b c"), "a/b c");
    assert_string_equal(patch_quote("a/", "\t\"\033\xff"), "\"a/\\t\\\"\\033\\377\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_change_set_survives_its_encoding),
        cmocka_unit_test(a_cut_file_or_another_format_is_refused),
        cmocka_unit_test(a_change_that_could_not_have_been_held_is_refused),
        cmocka_unit_test(names_are_relative_and_quoted_as_git_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
