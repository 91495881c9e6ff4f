/* What the guard reads in git's files. */
#include "backends/linux/file_mediator/git/config_keys.h"
#include "backends/linux/file_mediator/git/index.h"
#include "policy/host/git_commands.h"
#include "tests/unit/support.h"

enum { STAT_BYTES = 40, HEADER_BYTES = 12 };

static void add_number(struct buffer *out, size_t number) {
    for (int shift = 24; shift >= 0; shift -= 8)
        buffer_add(out, &(unsigned char){(unsigned char)(number >> shift)}, 1);
}

static void add_zeros(struct buffer *out, size_t count) { buffer_add(out, arena_alloc(count, 1), count); }

/* In version 4, `dropped` bytes go from the previous name, and the whole name then has `length`. */
static void add_entry(struct buffer *out, int version, size_t hash_bytes, const char *name, size_t length,
                      unsigned char dropped) {
    size_t start = out->length;
    add_zeros(out, STAT_BYTES + hash_bytes);
    buffer_add(out, (unsigned char[]){(unsigned char)(length >> 8), (unsigned char)length}, 2);
    if (version == 4) buffer_add(out, &dropped, 1);
    buffer_add(out, name, strlen(name) + 1);
    if (version < 4) add_zeros(out, (8 - (out->length - start) % 8) % 8);
}

static struct buffer header(int version, size_t count) {
    struct buffer out = {0};
    buffer_add(&out, "DIRC", 4);
    add_number(&out, (size_t)version);
    add_number(&out, count);
    return out;
}

static const char *problem_of(struct buffer index, size_t hash_bytes) {
    struct buffer whole = {0};
    buffer_add(&whole, index.data, index.length);
    add_zeros(&whole, hash_bytes);
    return git_index_problem((struct bytes){whole.data, whole.length}, hash_bytes);
}

static void an_index_may_name_only_paths_in_the_work_tree(void **state) {
    static const char *const safe[] = {"a", "a/b", ".gitignore", "x.git/y", "..a", "sparse/", ""};
    static const char *const unsafe[] = {".git/config", "a/.git/x", "../x",        "a/../../x",
                                         "/etc/x",      "a//b",     "./a",         ".GIT/x",
                                         "git~1/x",     ".git./x",  ".g\u200cit/x"};
    static const size_t sizes[] = {SHA1_BYTES, SHA256_BYTES};
    (void)state;
    for (int version = 2; version <= 4; version++)
        for (const size_t *size = sizes; size < sizes + COUNT(sizes); size++)
            for (size_t i = 0; i < COUNT(safe) + COUNT(unsafe); i++) {
                const char *name = i < COUNT(safe) ? safe[i] : unsafe[i - COUNT(safe)];
                struct buffer index = header(version, 1);
                add_entry(&index, version, *size, name, strlen(name), 0);
                assert_int_equal(problem_of(index, *size) != NULL, i >= COUNT(safe));
            }
}

static void a_name_is_checked_as_git_would_put_it_together(void **state) {
    struct buffer joined = header(4, 2), cut = header(2, 1);
    (void)state;
    add_entry(&joined, 4, SHA1_BYTES, ".gitx", 5, 0);
    add_entry(&joined, 4, SHA1_BYTES, "/x", 6, 1);
    assert_non_null(strstr(problem_of(joined, SHA1_BYTES), ".git/x"));
    add_entry(&cut, 2, SHA1_BYTES, ".gitx", 4, 0);
    assert_non_null(problem_of(cut, SHA1_BYTES));
}

static void an_offset_table_cannot_lead_to_other_entries(void **state) {
    (void)state;
    for (size_t offset = HEADER_BYTES; offset <= HEADER_BYTES + 8; offset += 8) {
        struct buffer index = header(2, 1);
        add_entry(&index, 2, SHA1_BYTES, "a", 1, 0);
        buffer_add(&index, "IEOT", 4);
        const size_t numbers[] = {12, 1, offset, 1};
        for (size_t i = 0; i < COUNT(numbers); i++) add_number(&index, numbers[i]);
        assert_int_equal(problem_of(index, SHA1_BYTES) != NULL, offset != HEADER_BYTES);
    }
}

static void only_whole_keys_are_listed(void **state) {
    static const char *const unlisted[] = {"core.fsmonitor",
                                           "core.x.bare",
                                           "remote.url",
                                           "remote.a.uploadpack",
                                           "include.path",
                                           "includeif.a.path",
                                           "branch.a.mergeoptions",
                                           "url.a.insteadof",
                                           "user.name user.email",
                                           ".name",
                                           "user.signingkey"};
    (void)state;
    for (size_t i = 0; i < COUNT(unlisted); i++)
        assert_int_equal(git_key_kind(unlisted[i]), GIT_KEY_UNLISTED);
    assert_int_equal(git_key_kind("branch.a.b c.merge"), GIT_KEY_LISTED);
    assert_int_equal(git_key_kind("remote.a.url"), GIT_KEY_URL);
}

static void a_url_names_no_helper_and_no_option(void **state) {
    static const char *const plain[] = {"https://a.test/x", "git@a.test:x", "ssh://a.test/x", "/x", "../x",
                                        "origin",           "file:///x",    "ssh://[::1]/x"};
    static const char *const others[] = {"ext::sh -c x", "x::y", "x://y",       "-oProxyCommand=x",
                                         "ssh://-oX/y",  "~/x",  "file:///%2e", "a\nb"};
    (void)state;
    for (size_t i = 0; i < COUNT(plain); i++) assert_true(git_url_is_plain(plain[i]));
    for (size_t i = 0; i < COUNT(others); i++) assert_false(git_url_is_plain(others[i]));
}

static void the_scripts_of_a_command_are_found(void **state) {
    static const char *const cases[][3] = {
        {"core.fsmonitor", "true", ""},
        {"core.fsmonitor", ".git/watch", ".git/watch"},
        {"filter.f.clean", "python3.11 -u clean.py %f", "clean.py"},
        {"filter.lfs.clean", "git-lfs clean -- %f", ""},
        {"diff.d.textconv", "A=b env 'my tools/x' | bin/y", "my tools/x,bin/y"},
        {"core.pager", "sh -c 'less && ./after'", "./after,less && ./after"},
        {"core.editor", "\"$(git rev-parse --show-toplevel)/edit\" a/b", "./edit"},
        {"credential.helper", "!$HOME/bin/helper", "~/bin/helper"},
        {"gpg.ssh.program", "my tools/sign", "my tools/sign"},
        {"alias.t", "!make test; git add docs/README.md", ""},
        {"alias.f", "!f() { scripts/f \"$@\"; }; f", "scripts/f"},
        {"alias.l", "log a/b", ""},
        {"core.excludesfile", "a/b", ""},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        const strings scripts = git_command_scripts(&(struct git_entry){cases[i][0], cases[i][1]});
        assert_string_equal(strings_join(&scripts, ","), cases[i][2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_index_may_name_only_paths_in_the_work_tree),
        cmocka_unit_test(a_name_is_checked_as_git_would_put_it_together),
        cmocka_unit_test(an_offset_table_cannot_lead_to_other_entries),
        cmocka_unit_test(only_whole_keys_are_listed),
        cmocka_unit_test(a_url_names_no_helper_and_no_option),
        cmocka_unit_test(the_scripts_of_a_command_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
