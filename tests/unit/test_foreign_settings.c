/* The formats in which other programs keep their settings. */
#include "base/format/toml.h"
#include "base/format/url.h"
#include "tests/unit/support.h"

static const char *reformatted(const char *text) {
    toml_entries entries = {0};
    size_t line = 0;
    return toml_parse(text, &entries, &line) ? toml_format(&entries) : text_format("line %zu", line);
}

static void toml_keeps_its_values_and_loses_its_comments(void **state) {
    static const char *const cases[][2] = {
        {"", ""},
        {"a = 1 # one\r\n[t . 'u v']\r\nb = true\r\n[t]\nc = 'x\\y'",
         "a = 1\nt = {\"u v\" = {b = true}, c = \"x\\\\y\"}\n"},
        {"a = [\n 'x', # token\n [1, 2],\n]\nb = []", "a = [\"x\", [1, 2]]\nb = []\n"},
        {"[[i]]\nn = 1\n[i.s]\nk = 2\n[[i]]\nn = 3", "i = [{n = 1, s = {k = 2}}, {n = 3}]\n"},
        {"i = [{n = 1}, {n.m = 2}]", "i = [{n = 1}, {n = {m = 2}}]\n"},
        {"a = \"\"\"\nx\\\n   y\"\"\"\"\nb = '''p\nq'''\nc = \"\"",
         "a = \"xy\\\"\"\nb = \"p\\u000aq\"\nc = \"\"\n"},
        {"a = \"\\u00e9\\u20ac\\U0001F600\\t\"", "a = \"\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\\u0009\"\n"},
        {"d = 1979-05-27 07:32:00Z", "d = 1979-05-27 07:32:00Z\n"},
        {"a = 1\nb = \"open\nc = 2", "line 2"},
        {"a = 1 2", "line 1"},
        {"\n\n[t", "line 3"},
        {"a = \"\\u0000\"", "line 1"},
        {"a = [[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]", "line 1"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_string_equal(reformatted(cases[i][0]), cases[i][1]);
        if (!text_after(cases[i][1], "line")) assert_string_equal(reformatted(cases[i][1]), cases[i][1]);
    }
}

static void a_url_loses_its_user_information(void **state) {
    static const char *const cases[][2] = {
        {"https://me:pw@mirror.test:8443/simple/", "https://mirror.test:8443/simple/"},
        {"sparse+HTTPS://token@mirror.test", "sparse+HTTPS://mirror.test"},
        {"http://a:b@c@[::1]:80/@scope/x", "http://[::1]:80/@scope/x"},
        {"https://a:b@one.test,https://c:d@two.test/go|direct",
         "https://one.test,https://two.test/go|direct"},
        {"http://a:b@one.test:1,direct", "http://one.test:1,direct"},
        {"[\"https://a:b@one.test/\", \"https://c@two.test/\"]",
         "[\"https://one.test/\", \"https://two.test/\"]"},
        {"ssh://git@host.test:22/repo.git", "ssh://git@host.test:22/repo.git"},
        {"git@host.test:org/", "git@host.test:org/"},
        {"https://a.test/artifactory/api/pypi/pypi-remote2024/simple",
         "https://a.test/artifactory/api/pypi/pypi-remote2024/simple"},
        {"https://a.test/MyCompanyPackageFeed/v3/x86_64", "https://a.test/MyCompanyPackageFeed/v3/x86_64"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(url_without_secrets(cases[i][0]), cases[i][1]);
}

static void a_url_that_may_hold_a_token_is_dropped(void **state) {
    static const char *const urls[] = {
        "https://me:pa/ss@mirror.test/",
        "https://me:12/34@mirror.test/",
        "https://me:p#w@mirror.test",
        "https://mirror.test/?key=x",
        "https://mirror.test/Zk3vQ9pLx2Tb7WcA/org/simple",
        "https://mirror.test/t/ab-cd/channel",
        "https://mirror.test/3f2b8c1e-9d4a-4b6f-8e21-7c5a9b0d3e1f/npm",
        "https://mirror.test/token/dummy/",
        "https://mirror.test/ghp_dummy/",
        "ftp://me:pw@mirror.test/",
        "https://fine.test/ https://mirror.test/?k=v",
    };
    (void)state;
    for (size_t i = 0; i < COUNT(urls); i++) assert_null(url_without_secrets(urls[i]));
}

static void a_command_with_a_token_is_told_from_one_without(void **state) {
    (void)state;
    assert_true(text_may_hold_token("!curl -H 'Authorization: Bearer dummy' host"));
    assert_true(text_may_hold_token("!GH_TOKEN=dummy gh pr list"));
    assert_true(text_may_hold_token("-Dhttp.proxyPassword=dummy"));
    assert_true(text_may_hold_token("!tool --token dummy"));
    assert_false(text_may_hold_token("!GH_TOKEN=$(pass gh) gh pr list"));
    assert_false(
        text_may_hold_token("log --graph --pretty=format:'%Cred%h%Creset %C(yellow)%d' --abbrev-commit"));
    assert_false(text_may_hold_token(
        "-Xmx2048m -XX:+HeapDumpOnOutOfMemoryError -XX:MaxMetaspaceSize=512m -XX:+UseG1GC"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(toml_keeps_its_values_and_loses_its_comments),
        cmocka_unit_test(a_url_loses_its_user_information),
        cmocka_unit_test(a_url_that_may_hold_a_token_is_dropped),
        cmocka_unit_test(a_command_with_a_token_is_told_from_one_without),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
