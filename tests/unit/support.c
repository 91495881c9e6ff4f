#include "tests/unit/support.h"

#include "policy/parse/schema.h"
#include "policy/rules.h"

static uint64_t random_state;

static struct document *parse(const char *yaml, struct diagnostics *found) {
    return schema_parse(yaml, strlen(yaml), (struct origin){.source = "p.yaml"}, found);
}

struct document *parse_valid(const char *yaml) {
    struct diagnostics found = {0};
    struct document *document = parse(yaml, &found);
    assert_string_equal(strings_join(&found.errors, "\n"), "");
    for (enum list_id id = 0; id < LIST_COUNT; id++) rules_normalise(&document->lists[id].rules);
    return document;
}

const char *parse_errors(const char *yaml) {
    struct diagnostics found = {0};
    parse(yaml, &found);
    return strings_join(&found.errors, "\n");
}

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part)) fail_msg("\"%s\" is not in \"%s\"", part, text);
}

void random_seed(uint64_t seed) { random_state = seed; }

size_t random_below(size_t limit) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(random_state >> 33) % limit;
}
