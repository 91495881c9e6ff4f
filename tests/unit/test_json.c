/* The serialiser's bytes, on which seals depend. */
#include "base/format/digest.h"
#include "base/format/json_read.h"
#include "base/format/json_write.h"
#include "tests/unit/support.h"

static struct json_object *parsed(const char *text) {
    struct error err;
    struct json_object *value = json_parse(text, strlen(text), &err);
    assert_non_null(value);
    return json_keep(value);
}

static void compact_text_comes_back_as_it_was(void **state) {
    static const char text[] = "{\"z\":[1.50,1e-7,18446744073709551615,-9223372036854775808,null,true,[],{}],"
                               "\"a\":\"/\xc3\xa9\x7f\\\"\\\\\\b\\f\\n\\r\\t\\u0000\\u001f\"}";
    (void)state;
    assert_string_equal(json_format(parsed(text), JSON_COMPACT), text);
}

static void sorting_and_indenting_reach_every_level(void **state) {
    struct json_object *value = parsed("{\"b\":[{\"d\":1,\"c\":[]}],\"a\":{}}");
    (void)state;
    assert_string_equal(
        json_format(value, JSON_SORTED | JSON_INDENTED),
        "{\n  \"a\": {},\n  \"b\": [\n    {\n      \"c\": [],\n      \"d\": 1\n    }\n  ]\n}\n");
    value = parsed("{\"a\":[[[[[[[[[[[7]]]]]]]]]]]}");
    assert_non_null(strstr(json_format(value, JSON_INDENTED), text_format("\n%24s7\n", "")));
}

static void the_canonical_form_is_sorted_compact_and_has_only_integers(void **state) {
    static const char canonical[] = "{\"a\":[2],\"b\":1}";
    (void)state;
    assert_string_equal(json_canonical_digest(parsed("{\"b\": 1, \"a\": [2]}")),
                        digest_sha256(canonical, strlen(canonical)));
    assert_null(json_canonical_digest(parsed("{\"b\": 1, \"a\": [2.0]}")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compact_text_comes_back_as_it_was),
        cmocka_unit_test(sorting_and_indenting_reach_every_level),
        cmocka_unit_test(the_canonical_form_is_sorted_compact_and_has_only_integers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
