#include "base/path.h"
#include "runner/learn/path_set.h"
#include "tests/unit/support.h"

static struct grantable example(void) {
    struct grantable grantable = {"/home/me",
                                  .stores = text_split("/etc/shadow /home/me/.config/gh /home/me/.ssh", ' ')};
    PUSH(&grantable.projects, "/home/me/src/app");
    return grantable;
}

static void homes_and_stores_are_never_grantable(void **state) {
    const struct grantable grantable = example();
    const strings
        never = text_split(
            "/ /home /home/me /home/you /root /etc /tmp /run/user/7 /home/me/.config /home/me/.ssh/id "
            "/home/you/.ssh/id /home/you/.config /root/.ssh",
            ' '),
        broad = text_split("/opt /home/me/src", ' '),
        narrow = text_split("/etc/ssl /home/me/.sshx /home/you/data /home/me/src/app /tmp/x", ' ');
    (void)state;
    EACH (path, &never) assert_int_equal(grantable_breadth(&grantable, *path), BREADTH_NEVER);
    EACH (path, &broad) assert_int_equal(grantable_breadth(&grantable, *path), BREADTH_BROAD);
    EACH (path, &narrow) assert_int_equal(grantable_breadth(&grantable, *path), BREADTH_NARROW);
    assert_string_equal(grantable_store(&grantable, "/home/you/.ssh/id"), "/home/you/.ssh");
}

static const char *random_path(void) {
    static const char *const tops[] = {"/opt", "/home/me/src/app", "/home/me/.config/tool", "/home/me/data",
                                       "/etc/x"};
    const char *path = tops[random_below(COUNT(tops))];
    for (size_t depth = 2 + random_below(3); depth; depth--)
        path = text_format("%s/%s%u", path, random_below(2) ? "a" : "a-", (unsigned)random_below(30));
    return path;
}

static void a_folded_set_is_bounded_and_covers_all_that_was_added(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++, arena_free(NULL)) {
        const struct grantable grantable = example();
        struct path_set set = {.folding = &grantable};
        strings added = {0};
        random_seed(seed);
        PUSH(&added, "/srv/alone/file");
        while (added.count < (size_t)4 * MAX_SET_PATHS) PUSH(&added, random_path());
        EACH (path, &added) path_set_add(&set, *path);
        assert_true(set.paths.count <= MAX_SET_PATHS && !set.lost);
        EACH (path, &added) assert_non_null(path_set_find(&set, *path));
        assert_string_equal(path_set_find(&set, "/srv/alone/file"), "/srv/alone/file");
        path_set_fold(&set, 2);
        EACH (path, &added) assert_non_null(path_set_find(&set, *path));
        EACH (path, &set.paths) {
            assert_int_not_equal(grantable_breadth(&grantable, *path), BREADTH_NEVER);
            assert_true(path == set.paths.items ||
                        (path_compare(path[-1], *path) < 0 && !path_within(*path, path[-1])));
        }
        arena_free(&set.arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(homes_and_stores_are_never_grantable),
        cmocka_unit_test(a_folded_set_is_bounded_and_covers_all_that_was_added),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
