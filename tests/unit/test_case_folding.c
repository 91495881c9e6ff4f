#include "backends/linux/file_mediator/case_folding.h"
#include "base/macros.h"
#include "tests/unit/support.h"

static void names_that_a_file_system_may_take_for_the_same_fold_alike(void **state) {
    static const char *const pairs[][2] = {
        {"/A/.GIT/Hooks", "/a/.git/hooks"},
        {".git/hoo\u212as", ".git/hooks"}, /* the Kelvin sign */
        {".v\u017fcode", ".vscode"},       /* the long s */
        {"con\ufb01g", "config"},          /* a ligature */
        {".g\u200cit", ".git"},            /* a code point that is ignored */
        {"caf\u00c9", "cafe\u0301"},       /* composed and decomposed */
        {".git. /config.", ".git/config"}, /* as FAT and NTFS have it */
        {"A\xff/\u00c9", "a\xff/e\u0301"}, /* a component that is not UTF-8 leaves the others alone */
    };
    (void)state;
    for (size_t i = 0; i < COUNT(pairs); i++)
        assert_string_equal(fold_case(pairs[i][0]), fold_case(pairs[i][1]));
}

static void other_names_and_patterns_stay_as_they_are(void **state) {
    static const char *const texts[] = {"", "/", ".", "a.b/.c d", "**/*.pem", "a/", "\xff"};
    (void)state;
    for (size_t i = 0; i < COUNT(texts); i++) assert_string_equal(fold_case(texts[i]), texts[i]);
}

/* procfs is known to tell case apart, and nothing is known of devpts. */
static void case_counts_only_where_the_file_system_is_known_to_tell_it_apart(void **state) {
    (void)state;
    assert_true(path_is_named("/proc/.git", ".git"));
    assert_false(path_is_named("/proc/.GIT", ".git"));
    assert_true(path_is_named("/dev/pts/.GIT", ".git"));
    assert_true(path_is_named("/dev/pts/\u200c.git", ".git"));
    assert_false(path_is_named("/dev/pts/.gits", ".git"));
    assert_true(path_may_fold_case("/dev/pts/absent/name"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_that_a_file_system_may_take_for_the_same_fold_alike),
        cmocka_unit_test(other_names_and_patterns_stay_as_they_are),
        cmocka_unit_test(case_counts_only_where_the_file_system_is_known_to_tell_it_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
