#include "backends/changes/held.h"
#include "base/fd.h"
#include "base/os/remove.h"
#include "base/os/resolved_path.h"
#include "base/path.h"
#include "tests/unit/support.h"

#include <fcntl.h>
#include <stdio.h>

static const char *base, *store;
static struct error err;

static const char *at(const char *name) { return text_format("%s/project/%s", base, name); }

static int set_up(void **state) {
    (void)state;
    base = resolve_path(mkdtemp(text_format("/tmp/aasm-held-XXXXXX"))).path;
    store = path_join(base, "state/held/key");
    return mkdir(at(""), 0755);
}

static int tear_down(void **state) {
    (void)state;
    remove_tree(AT_FDCWD, base);
    return 0;
}

static void put(const char *path, const char *text) {
    SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_true(fd_write_all(fd, text, strlen(text)) && fd >= 0);
}

static struct stat status_of(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 ? status : (struct stat){0};
}

static bool exists(const char *path) { return status_of(path).st_mode; }

static const char *names(strings paths) {
    EACH (path, &paths) *path = text_after(*path, at(""));
    return strings_join(&paths, " ");
}

static struct held_run begin(const char *run_id) {
    struct held_run run = {store, run_id, .lock = -1};
    assert_true(held_begin(&run, &err));
    return run;
}

static const char *end(struct held_run *run) {
    strings changed;
    assert_true(held_end(run, &changed, &err));
    return names(changed);
}

static struct held_view view_of(const struct held_run *run, const char *name) {
    struct held_view view;
    assert_true(held_view_open(run, at(name), &view, &err));
    return view;
}

static struct held_view replace(const struct held_run *run, const char *name, mode_t mode) {
    struct held_view view = view_of(run, name);
    assert_true(held_view_replace(run, at(name), mode, "target", &view, &err));
    return view;
}

static void a_later_run_sees_a_held_version_until_the_host_changes(void **state) {
    const struct timespec times[] = {{7, 8}, {7, 8}};
    (void)state;
    put(at("rc"), "host");
    struct held_run run = begin("a");
    const char *source = view_of(&run, "rc").source;
    put(source, "job");
    assert_true(chmod(source, 06750) == 0 && utimensat(AT_FDCWD, source, times, 0) == 0);
    assert_string_equal(end(&run), "rc");
    assert_string_equal(file_text(at("rc"), 9), "host");
    assert_string_equal(names(held_view_paths(store)), "rc");

    run = begin("b");
    source = view_of(&run, "rc").source;
    assert_string_equal(file_text(source, 9), "job");
    assert_int_equal(status_of(source).st_mode, S_IFREG | 0750);
    assert_int_equal(status_of(source).st_mtim.tv_sec, 7);
    assert_string_equal(end(&run), "");

    put(at("rc"), "edited");
    assert_string_equal(names(held_view_paths(store)), "");
    assert_string_equal(names(held_paths(store)), "rc");
    run = begin("c");
    assert_string_equal(file_text(view_of(&run, "rc").source, 9), "edited");
    assert_string_equal(end(&run), "");
}

static void a_version_equal_to_the_hosts_is_not_held(void **state) {
    (void)state;
    put(at("rc"), "host");
    struct held_run run = begin("a");
    put(view_of(&run, "rc").source, "job");
    assert_string_equal(end(&run), "rc");
    run = begin("b");
    put(view_of(&run, "rc").source, "host");
    assert_string_equal(end(&run), "");
    assert_false(exists(store));
}

static void a_placeholder_stays_while_a_live_run_needs_it(void **state) {
    (void)state;
    struct held_run first = begin("a"), second = begin("b");
    assert_null(view_of(&first, "rc").source);
    assert_false(exists(at("rc")));
    put(replace(&first, "rc", S_IFREG | 0644).source, "job");
    assert_true(exists(at("rc")));
    assert_null(view_of(&second, "rc").source);
    assert_false(replace(&second, "rc", S_IFLNK | 0777).host_has_it);
    assert_string_equal(end(&first), "rc");
    assert_true(exists(at("rc")));
    assert_string_equal(end(&second), "rc");
    assert_false(exists(at("rc")));
}

static void a_placeholder_that_the_host_wrote_or_replaced_stays(void **state) {
    (void)state;
    struct held_run run = begin("a");
    replace(&run, "written", S_IFREG | 0644);
    replace(&run, "replaced", S_IFREG | 0644);
    replace(&run, "filled", S_IFDIR | 0755);
    put(at("written"), "host");
    put(at("new"), "");
    assert_int_equal(rename(at("new"), at("replaced")), 0);
    put(at("filled/file"), "");
    assert_true(view_of(&run, "written").host_has_it);
    end(&run);
    assert_true(exists(at("written")) && exists(at("replaced")) && exists(at("filled/file")));
}

static void a_killed_run_is_ended_by_the_next_command(void **state) {
    (void)state;
    struct held_run run = begin("a");
    put(path_join(replace(&run, "dir", S_IFDIR | 0755).source, "file"), "job");
    assert_string_equal(names(held_view_paths(store)), "");
    assert_true(exists(at("dir")));
    fd_drop(&run.lock);
    assert_string_equal(names(held_view_paths(store)), "dir");
    assert_string_equal(names(held_paths(store)), "dir/file");
    assert_false(exists(at("dir")));
}

static void a_removed_path_comes_back_removed(void **state) {
    struct held_view view;
    (void)state;
    assert_int_equal(mkdir(at("dir"), 0755), 0);
    put(at("dir/file"), "host");
    put(at("rc"), "host");
    struct held_run run = begin("a");
    assert_true(S_ISSOCK(status_of(replace(&run, "rc", 0).source).st_mode));
    assert_true(replace(&run, "dir", 0).removed);
    assert_false(held_view_replace(&run, at("dir"), S_IFREG | 0644, NULL, &view, &err));
    assert_int_equal(err.errnum, EISDIR);
    assert_false(held_view_replace(&run, at("rc"), S_IFDIR | 0755, NULL, &view, &err));
    assert_int_equal(err.errnum, ENOTDIR);
    assert_string_equal(end(&run), "dir/file rc");

    run = begin("b");
    view = view_of(&run, "dir");
    assert_true(view.removed && view.host_has_it && S_ISDIR(status_of(view.source).st_mode));
    assert_false(exists(path_join(view.source, "file")));
    assert_string_equal(end(&run), "");
}

static void dropping_a_view_forgets_its_held_version(void **state) {
    (void)state;
    struct held_run run = begin("a");
    replace(&run, "rc", S_IFREG | 0644);
    assert_string_equal(end(&run), "rc");
    run = begin("b");
    assert_null(replace(&run, "rc", 0).source);
    assert_true(exists(at("rc")));
    assert_true(held_view_drop(&run, at("rc"), &err));
    assert_false(exists(at("rc")));
    assert_string_equal(names(held_paths(store)), "");
    assert_string_equal(end(&run), "");
}

static void a_view_is_made_anew_when_the_host_replaces_the_path(void **state) {
    (void)state;
    put(at("rc"), "host");
    struct held_run run = begin("a");
    put(view_of(&run, "rc").source, "job");
    assert_string_equal(file_text(view_of(&run, "rc").source, 9), "job");
    put(at("new"), "saved");
    assert_int_equal(rename(at("new"), at("rc")), 0);
    assert_string_equal(file_text(view_of(&run, "rc").source, 9), "saved");
    assert_string_equal(end(&run), "rc");
}

static void a_path_whose_directory_is_gone_or_a_symlink_has_no_view(void **state) {
    struct held_view view;
    (void)state;
    assert_int_equal(mkdir(at("sub"), 0755), 0);
    struct held_run run = begin("a");
    replace(&run, "sub/rc", S_IFREG | 0644);
    assert_string_equal(end(&run), "sub/rc");
    assert_true(rename(at("sub"), at("other")) == 0 && symlink("other", at("sub")) == 0);
    assert_string_equal(names(held_view_paths(store)), "");
    put(at("other/rc"), "secret");
    run = begin("b");
    assert_null(view_of(&run, "sub/rc").source);
    assert_false(held_view_replace(&run, at("sub/rc"), S_IFREG | 0644, NULL, &view, &err));
    assert_string_equal(end(&run), "");
}

static void a_path_past_the_limits_has_no_view(void **state) {
    struct held_view view;
    (void)state;
    put(at("rc"), "");
    assert_int_equal(truncate(at("rc"), MAX_VIEW_BYTES + 1), 0);
    struct held_run run = begin("a");
    assert_false(held_view_open(&run, at("rc"), &view, &err));
    assert_int_equal(err.errnum, EFBIG);
    assert_string_equal(end(&run), "");
    assert_false(exists(store));
}

#define IN_PROJECT(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_PROJECT(a_later_run_sees_a_held_version_until_the_host_changes),
        IN_PROJECT(a_version_equal_to_the_hosts_is_not_held),
        IN_PROJECT(a_placeholder_stays_while_a_live_run_needs_it),
        IN_PROJECT(a_placeholder_that_the_host_wrote_or_replaced_stays),
        IN_PROJECT(a_killed_run_is_ended_by_the_next_command),
        IN_PROJECT(a_removed_path_comes_back_removed),
        IN_PROJECT(dropping_a_view_forgets_its_held_version),
        IN_PROJECT(a_view_is_made_anew_when_the_host_replaces_the_path),
        IN_PROJECT(a_path_whose_directory_is_gone_or_a_symlink_has_no_view),
        IN_PROJECT(a_path_past_the_limits_has_no_view),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
