/* Patterns of paths, by example and against a matcher that shares no code with them. */
#include "base/pattern.h"
#include "tests/unit/support.h"

#include <fnmatch.h>

enum { ROUNDS = 30000, MAX_GLOB = 4, MAX_DEPTH = 6 };

static struct pattern_match match_of(const char *text, const char *path) {
    const struct pattern pattern = pattern_split(text);
    return pattern_match(&pattern, path);
}

static void a_pattern_covers_its_matches_and_what_is_beneath_them(void **state) {
    static const struct {
        const char *pattern, *path;
        size_t depth; /* 0 if it is not covered */
    } cases[] = {
        {"/p/*.pem", "/p/a.pem", 2},
        {"/p/*.pem", "/p/.pem", 2},
        {"/p/*.pem", "/p/a.pem/b", 2},
        {"/p/*.pem", "/p/a/b.pem", 0},
        {"/p/*.pem", "/p/a.pem.txt", 0},
        {"/p/*.pem", "/pp/a.pem", 0},
        {"/p/**/.env", "/p/.env", 2},
        {"/p/**/.env", "/p/a/b/.env", 4},
        {"/p/**/.env", "/p/.env/.env", 2},
        {"/p/**/.env", "/p/a.env", 0},
        {"/p/**/.env", "/p/.ENV", 0},
        {"/p/**", "/p", 1},
        {"/**/a/**/b", "/x/a/y/z/b", 5},
        {"/p/a", "/p/a/b", 2},
        {"/p/a", "/p/ab", 0},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        const struct pattern_match match = match_of(cases[i].pattern, cases[i].path);
        if ((match.covers ? match.depth : 0) != cases[i].depth)
            fail_msg("%s on %s", cases[i].pattern, cases[i].path);
    }
}

static void only_a_directory_that_is_named_leads_to_a_match(void **state) {
    (void)state;
    assert_true(match_of("/p/q/*.pem", "/p").leads_to);
    assert_true(match_of("/p/**/conf/key", "/p/a/conf").leads_to);
    assert_false(match_of("/p/**/conf/key", "/p/a").leads_to);
    assert_true(match_of("/p/**/conf/key", "/p/a").may_hold);
    assert_false(match_of("/p/*.d/key", "/p/a").may_hold);
    assert_false(match_of("/p/**/key", "/q").may_hold);
}

static void a_star_in_the_base_is_no_wildcard(void **state) {
    const struct pattern pattern = {"/p*", "*.pem", false};
    (void)state;
    assert_true(pattern_match(&pattern, "/p*/a.pem").covers);
    assert_false(pattern_match(&pattern, "/pq/a.pem").covers);
}

static void it_is_split_before_the_first_component_with_a_star(void **state) {
    static const char *const cases[][3] = {
        {"/p/q/a*b/c", "/p/q", "a*b/c"}, {"/**/a", "/", "**/a"}, {"/p/q", "/p/q", ""}};
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_string_equal(pattern_split(cases[i][0]).base, cases[i][1]);
        assert_string_equal(pattern_split(cases[i][0]).glob, cases[i][2]);
    }
}

static void a_problem_names_its_cure(void **state) {
    (void)state;
    assert_null(pattern_problem("**/*.pem"));
    assert_null(pattern_problem("app/[id]/*.pem"));
    assert_contains(pattern_problem("**.pem"), "**/*.pem");
    assert_contains(pattern_problem("*/../a"), "write where it leads");
    assert_contains(pattern_problem("*.{pem,key}"), "one pattern for each alternative");
}

static void the_longest_pattern_is_matched_whole(void **state) {
    const char *glob = "", *path = "";
    (void)state;
    for (size_t i = 1; i < MAX_PATTERN_COMPONENTS; i++) {
        glob = text_format("%s/*", glob);
        path = text_format("%s/a", path);
    }
    glob = text_format("%s/z", glob);
    assert_null(pattern_problem(glob));
    assert_true(match_of(glob, text_format("%s/z", path)).covers);
    assert_false(match_of(glob, text_format("%s/y", path)).covers);
    assert_contains(pattern_problem(text_format("%s/z", glob)), "at most 32 components");
}

struct sample {
    strings glob, names;
    bool skips_packages;
};

/* Whether the glob from `part` matches the names from `name` up to `end`. With `or_more`, names may follow.
 */
static bool naive(const struct sample *sample, size_t part, size_t name, size_t end, bool or_more) {
    if (name == end && or_more) return true;
    if (part == sample->glob.count) return name == end;
    const char *glob = sample->glob.items[part], *next = name < end ? sample->names.items[name] : NULL;
    if (!text_equal(glob, "**"))
        return next && fnmatch(glob, next, 0) == 0 && naive(sample, part + 1, name + 1, end, or_more);
    if (naive(sample, part + 1, name, end, or_more)) return true;
    bool is_package_root = next && (text_equal(next, "node_modules") || text_equal(next, "site-packages"));
    return next && !(sample->skips_packages && is_package_root) &&
           naive(sample, part, name + 1, end, or_more);
}

static strings random_words(const char *const *words, size_t count, size_t most) {
    strings chosen = {0};
    for (size_t left = random_below(most + 1); left; left--) PUSH(&chosen, words[random_below(count)]);
    return chosen;
}

static void it_agrees_with_a_naive_matcher(void **state) {
    static const char *const parts[] = {"**", "**",  "*",    "a",     "b",   "a*",
                                        "*b", "a*b", "*ab*", "*a*ab", ".*a", "node_modules"};
    static const char *const names[] = {"a",    "b",  "ab",  "ba",           "aab",
                                        "abab", ".a", "a*b", "node_modules", "site-packages"};
    size_t covered = 0;
    (void)state;
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        arena_free(NULL);
        random_seed(seed);
        struct sample sample = {.glob = random_words(parts, COUNT(parts), MAX_GLOB)};
        sample.names = random_words(names, COUNT(names), MAX_DEPTH);
        sample.skips_packages = random_below(2);
        const size_t base_depth = random_below(2), count = sample.names.count;
        const struct pattern pattern = {base_depth ? "/p" : "/", strings_join(&sample.glob, "/"),
                                        sample.skips_packages};
        const char *path =
            count ? text_format("%s/%s", base_depth ? "/p" : "", strings_join(&sample.names, "/"))
                  : pattern.base;
        size_t shortest = 0;
        while (shortest <= count && !naive(&sample, 0, 0, shortest, false)) shortest++;
        const bool covers = shortest <= count;
        const struct pattern_match match = pattern_match(&pattern, path);
        if (match.covers != covers || (covers && match.depth != base_depth + shortest) ||
            match.may_hold != (covers || naive(&sample, 0, 0, count, true)))
            fail_msg("seed %u: %s on %s", (unsigned)seed, pattern.glob, path);
        covered += covers;
    }
    assert_true(covered > ROUNDS / 5 && covered < ROUNDS * 4 / 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pattern_covers_its_matches_and_what_is_beneath_them),
        cmocka_unit_test(only_a_directory_that_is_named_leads_to_a_match),
        cmocka_unit_test(a_star_in_the_base_is_no_wildcard),
        cmocka_unit_test(it_is_split_before_the_first_component_with_a_star),
        cmocka_unit_test(a_problem_names_its_cure),
        cmocka_unit_test(the_longest_pattern_is_matched_whole),
        cmocka_unit_test(it_agrees_with_a_naive_matcher),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
