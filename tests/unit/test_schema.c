#include "base/format/git_config.h"
#include "policy/parse/yaml_tree.h"
#include "policy/rules.h"
#include "tests/unit/support.h"

static void each_error_names_its_position_and_cure(void **state) {
    static const char *const cases[][2] = {
        {"network:\n  allowlist:\n    - *.example.com\n", "p.yaml:3:7: an unquoted *"},
        {"a: &x [*x]", "p.yaml:1:8: this alias lies inside its own anchor"},
        {"a: &x 1\nb: &x [*x]", "p.yaml:2:8: this alias lies inside its own anchor"},
        {"version: *v", "p.yaml:1:10: no anchor &v comes before this"},
        {"network: {<<: [a]}", "p.yaml:1:16: << merges a map"},
        {"network: {'<<': {}}", "unknown key"},
        {"x-a: &a [b]\nfilesystem: {read: {allow: *a}}", "p.yaml:1:10: filesystem.read.allow[0]: \"b\""},
        {"x-a: &a {allow: [b]}\nfilesystem: {read: {<<: *a}}",
         "p.yaml:1:18: filesystem.read.allow[0]: \"b\""},
        {"spec: {$schema: a}", "unknown key"},
        {"filesystem: {read: {allow: [${WORKDIR}]}}", "quote values"},
        {"filesystem:\n\tread: {}", "p.yaml:2:1: not valid YAML"},
        {"version: a\nscope: \xff\n", "p.yaml:2:8: "},
        {"version: \"a\\0b\"", "NUL"},
        {"version: !!binary eA==", "tags"},
        {"version: a\n---\nversion: b", "p.yaml:3:1: a second YAML document"},
        {"[a]: b", "a key must be a plain word"},
        {"- a", "expected a map"},
        {"rules: []", "older schema"},
        {"allowlist: []", "it belongs under \"network\""},
        {"apiVersion: v1\nnetwork: {}", "\"spec\" is missing"},
        {"spec: {}\nmetadata: {nam: x}", "did you mean \"name\""},
        {"resources: {max_memory: 1G}", "did you mean \"max_memory_bytes\""},
        {"filesystem: {read: {allow: /a}}", "expected a list"},
        {"filesystem: {read: {allow: [/a, b]}}", "1:33: filesystem.read.allow[1]: \"b\" is not absolute"},
        {"filesystem: {read: {allow: [/a/../b]}}", "\"..\""},
        {"filesystem: {read: {allow: [~]}}", "write \"~\""},
        {"filesystem: {read: {allow: [$HOMES/a]}}", "unknown variable"},
        {"filesystem: {read: {deny: [/a/$HOME/b]}}", "can only start a path"},
        {"filesystem: {read: {allow: ['${TOOLCHAINS}/a']}}", "nothing can follow"},
        {"filesystem: {read: {deny: [/a/**.pem]}}", "write **/*.pem"},
        {"network: {allowlist: [' ']}", "blank"},
        {"network: {hosts: {db: 10.0.0.0/8}}", "one IPv4 or IPv6 address"},
        {"network: {publish: ['80:0']}", "1 to 65535"},
        {"environment: {allow: [A=secret]}", "environment.set"},
        {"capabilities: {deny: [File_Read]}", "did you mean \"file_read\""},
        {"capabilities: {deny: ['model:']}", "needs a name"},
        {"credentials: {brokered: [{env: A}]}", "\"hosts\" is missing"},
        {"authority: {leases: [{domain: ipc, scope: [], reason: x}]}", "\"whole\""},
        {"scope: agent:7", "agent:UUID"},
        {"tools: {a: {allow: yes}}", "true or false"},
        {"tools: {a: {requires_approval_if: ' '}}", "blank"},
        {"budget: {daily_limit_usd: 5, monthly_limit_usd: 4}", "at least the daily"},
        {"budget: {daily_limit_usd: .nan}", "above zero"},
        {"schedule: {active_hours: {start: '10:00', end: '09:00', timezone: UTC}}", "later than the start"},
        {"schedule: {active_hours: {start: '9', end: '24:00', timezone: Mars/Base}}", "IANA"},
        {"data: {sensitive_patterns: ['(a']}", "regular expression"},
        {"approval_timeout_secs: 0", "from 1"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) assert_contains(parse_errors(cases[i][0]), cases[i][1]);
}

static void null_is_absent_and_an_empty_map_is_stated(void **state) {
    static const struct {
        const char *yaml;
        enum list_id id;
        enum list_state state;
    } cases[] = {
        {"filesystem: {read: }", LIST_READ, STATE_ABSENT},
        {"filesystem: {read: {}}", LIST_READ, STATE_EMPTY},
        {"filesystem: {read: {allow: }}", LIST_READ, STATE_EMPTY},
        {"filesystem: {read: {deny: [/a]}}", LIST_READ, STATE_ABSENT},
        {"filesystem: {read: {allow: [/a]}}", LIST_WRITE, STATE_ABSENT},
        {"syscalls:", LIST_SYSCALLS, STATE_ABSENT},
        {"syscalls: {}", LIST_SYSCALLS, STATE_EMPTY},
        {"network: {denylist: [a.test]}", LIST_HOST_PORTS, STATE_EMPTY},
        {"capabilities: {allow: []}", LIST_CAPABILITIES, STATE_ABSENT},
        {"---\nspec: {ipc: {unix_sockets: [/s]}}\n---\n", LIST_SOCKETS, STATE_LISTED},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(parse_valid(cases[i].yaml)->lists[cases[i].id].state, cases[i].state);
}

static const char *nested(int depth) {
    const char *yaml = "x";
    while (depth--) yaml = text_format("[%s]", yaml);
    return yaml;
}

static void depth_is_limited_to_32(void **state) {
    (void)state;
    assert_null(strstr(parse_errors(nested(MAX_POLICY_DEPTH)), "levels"));
    assert_contains(parse_errors(nested(MAX_POLICY_DEPTH + 1)), "32 levels");
}

static const char *listed(const char *yaml, enum list_id id) {
    const strings texts = rules_texts(&parse_valid(yaml)->lists[id].rules);
    return strings_join(&texts, " ");
}

static void aliases_merges_and_bare_variables_give_the_right_rules(void **state) {
    static const char shared[] =
        "$schema: s.json\nx-a: &a {allow: [/a], deny: [/d]}\nx-b: &b {allow: [&p /b]}\n";
    static const char *const cases[][3] = {
        {"*a", "/a", "/d"},
        {"{allow: [*p, /c]}", "/b /c", ""},
        {"{<<: *a, allow: [/c]}", "/c", "/d"},
        {"{allow: [/c], <<: *a}", "/c", "/d"},
        {"{<<: [*b, *a]}", "/b", "/d"},
        {"{<<: {<<: [*a, *b], deny: [&p /e, *p]}}", "/a", "/e"},
        {"{allow: [$HOME, $WORKDIR/a, $TOOL, $TOOLCHAINS], deny: [$HOME/**/$a]}",
         "${HOME} ${TOOLCHAINS} ${TOOL} ${WORKDIR}/a", "${HOME}/**/$a"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases) * 2; i++) {
        const char *body = text_format("filesystem: {read: %s}", cases[i / 2][0]);
        const char *yaml = text_format(i % 2 ? "%sspec: {%s}" : "%s%s", shared, body);
        assert_string_equal(listed(yaml, LIST_READ), cases[i / 2][1]);
        assert_string_equal(listed(yaml, LIST_READ_DENY), cases[i / 2][2]);
    }
}

static void what_aliases_expand_to_is_limited(void **state) {
    struct buffer doubling = {0}, merging = {0}, anchors = {0};
    (void)state;
    buffer_printf(&doubling, "x-0: &a0 []\n");
    buffer_printf(&merging, "x-0: &a0 {k: v}\n");
    for (int i = 1; i < 30; i++) {
        buffer_printf(&doubling, "x-%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
        buffer_printf(&merging, "x-%d: &a%d {l%d: {<<: *a%d}, r%d: {<<: *a%d}}\n", i, i, i, i - 1, i, i - 1);
    }
    assert_contains(parse_errors(doubling.data), "more than 50000 values");
    assert_contains(parse_errors(merging.data), "more than 50000 values");
    assert_contains(parse_errors(text_format("x-a: &a %0600000d\nx-b: [*a, *a]", 1)), "or 1 MiB");
    assert_contains(parse_errors(text_format("x-a: &a %s\nx-b: [*a]", nested(MAX_POLICY_DEPTH - 1))),
                    "32 levels");
    parse_valid(text_format("x-a: &a %s\nx-b: *a", nested(MAX_POLICY_DEPTH - 1)));
    for (int i = 0; i < MAX_ANCHORS; i++) buffer_printf(&anchors, "x-%d: &a%d v\n", i, i);
    parse_valid(anchors.data);
    assert_contains(parse_errors(text_format("%sx-z: &z v", anchors.data)), "more than 1000 anchors");
}

static void a_url_gets_the_entry_to_write(void **state) {
    static const char *const cases[][2] = {{"https://A.test/simple/", "a.test:443"},
                                           {"HTTP://a.test?q=b:1", "a.test:80"},
                                           {"https://me:secret@a.test:8443/@b", "a.test:8443"},
                                           {"sparse+https://*.a.test", "*.a.test:443"},
                                           {"http://[2001:db8::1]:81/", "[2001:db8::1]:81"},
                                           {"git@a.test:me/repo.git", "a.test:22"},
                                           {"redis://a.test", "a.test"},
                                           {"a.test/path", "a.test"}};
    static const char *const hopeless[] = {"file:///a", "10.0.0.1/8", "https://me:secret/x@a.test"};
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *error = parse_errors(text_format("network: {allowlist: ['%s']}", cases[i][0]));
        assert_contains(error, text_format("write \"%s\"", cases[i][1]));
        assert_null(strstr(error, "secret"));
        parse_valid(text_format("network: {allowlist: [\"%s\"]}", cases[i][1]));
    }
    for (size_t i = 0; i < COUNT(hopeless); i++) {
        const char *error = parse_errors(text_format("network: {allowlist: ['%s']}", hopeless[i]));
        assert_true(*error && !strstr(error, "write \"") && !strstr(error, "secret"));
    }
    assert_contains(parse_errors("network: {denylist: ['https://a.test/']}"), "write \"a.test\"");
}

static void host_patterns_have_one_spelling(void **state) {
    static const char *const good[][2] = {{"Example.TEST.", "example.test"},
                                          {"*.A.test:443", "*.a.test:443"},
                                          {"*:22", "*:22"},
                                          {"::ffff:10.0.0.1", "10.0.0.1"},
                                          {"10.20.0.0/16:5432", "10.20.0.0/16:5432"},
                                          {"[2001:DB8::0]:1", "[2001:db8::]:1"},
                                          {"fc00::/7", "fc00::/7"}};
    static const char *const bad[] = {
        "a..b",       "a.*.b",    "*a.b",       "https://a.b", "a.b/c", "a:0",    "a:65536", "0177.0.0.1",
        "2130706433", "0x7f.0x1", "10.0.0.1/8", "10.0.0.0/33", "[::1",  "é.test", "*.",      ":80"};
    struct host_pattern pattern;
    (void)state;
    for (size_t i = 0; i < COUNT(good); i++) {
        assert_null(host_pattern_parse(good[i][0], &pattern));
        assert_string_equal(host_pattern_text(&pattern), good[i][1]);
    }
    for (size_t i = 0; i < COUNT(bad); i++) assert_non_null(host_pattern_parse(bad[i], &pattern));
}

static void git_config_is_read_as_git_reads_it(void **state) {
    git_entries entries = {0};
    assert_int_equal(
        git_config_parse(
            "# c\n[User] Name = A  B ; c\n[remote \"O.x\"]\n\turl = \"a#\\\"\"\\\nb\n\tflag\n[bad", &entries),
        GIT_CONFIG_MALFORMED);
    (void)state;
    assert_string_equal(git_config_get(&entries, "user.name"), "A  B");
    assert_string_equal(git_config_get(&entries, "remote.O.x.url"), "a#\"b");
    assert_string_equal(git_config_get(&entries, "remote.O.x.flag"), "true");
    assert_string_equal(git_config_subsection("remote.O.x.url", "remote", "url"), "O.x");
    entries.count = 0;
    assert_int_equal(
        git_config_parse(git_config_format(&(struct git_entry){"user.name", " \"\\\n[core]"}), &entries),
        GIT_CONFIG_WHOLE);
    assert_int_equal(entries.count, 1);
    assert_string_equal(entries.items[0].value, " \"\\\n[core]");
}

/* Under a sanitizer, this also shows that no damage makes a parser read out of bounds. */
static void every_error_in_damaged_input_has_a_line(void **state) {
    static const char sample[] =
        "spec:\n  filesystem: {read: {allow: [\"~/a\"]}}\n  network:\n    allowlist: ['[::1]:1', a.b]\n"
        "  credentials: {brokered: [{env: A, hosts: [h]}]}\n  tools: {a: {allow: true}}\n"
        "  schedule: {active_hours: {start: '01:00', end: '02:00', timezone: UTC}}\n";
    static const char damage[] = "[]{}:,-\n \"'~*&!#\\=";
    (void)state;
    for (uint64_t seed = 0; seed < 4000; seed++) {
        char *text = text_format("%s", sample);
        random_seed(seed);
        for (size_t edits = 1 + random_below(3); edits; edits--)
            text[random_below(sizeof sample - 1)] = damage[random_below(sizeof damage)];
        strings errors = text_split(parse_errors(text), '\n');
        if (errors.count) assert_true(strtoul(errors.items[0] + strlen("p.yaml:"), NULL, 10) > 0);
        assert_int_not_equal(git_config_parse(text + random_below(strlen(text) + 1), &(git_entries){0}),
                             GIT_CONFIG_LONG_SECTION);
        arena_free(NULL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_error_names_its_position_and_cure),
        cmocka_unit_test(null_is_absent_and_an_empty_map_is_stated),
        cmocka_unit_test(depth_is_limited_to_32),
        cmocka_unit_test(aliases_merges_and_bare_variables_give_the_right_rules),
        cmocka_unit_test(what_aliases_expand_to_is_limited),
        cmocka_unit_test(a_url_gets_the_entry_to_write),
        cmocka_unit_test(host_patterns_have_one_spelling),
        cmocka_unit_test(git_config_is_read_as_git_reads_it),
        cmocka_unit_test(every_error_in_damaged_input_has_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
