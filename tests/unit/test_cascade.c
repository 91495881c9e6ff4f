/* Seeded properties of the cascade, judged by a model that shares no code with it. */
#include "policy/compose/cascade.h"
#include "tests/unit/support.h"

#include <fnmatch.h>

enum { ROUNDS = 1500, MAX_TIERS = 4 };

static const char *const paths[] = {"/",   "/a",   "/a/b", "/a/b/c", "/a/bc", "/a-b",
                                    "/ab", "/a/c", "/d",   "/d/a",   NULL};
static const char *const patterns[] = {
    "*",        "*:443",   "*.test",     "*.a.test",       "*.a.test:80", "a.test", "a.test:443",
    "b.a.test", "ba.test", "10.0.0.0/8", "10.1.0.0/16:80", "10.1.2.3",    NULL};
static const char *const destinations[] = {
    "a.test:80",         "a.test:443",  "b.a.test:80",  "b.a.test:443", "c.b.a.test:80", "ba.test:80",
    "other.example:443", "10.1.2.3:80", "10.1.2.3:443", "10.2.0.1:80",  "11.0.0.1:443",  NULL};
static const char *const variables[] = {"*", "A*", "AB*", "A", "ABC", "B", NULL};
static const char *const names[] = {"A", "AB", "ABC", "B", "C", NULL};

static const struct {
    enum list_id id;
    const char *const *candidates;
} questions[] = {{LIST_READ, paths}, {LIST_WRITE, paths}, {LIST_HOSTS, destinations}, {LIST_ENV, names}};

static const char *random_list(const char *key, const char *const *words, size_t one_in) {
    strings chosen = {0};
    if (random_below(one_in)) return "";
    for (size_t i = 0; words[i]; i++)
        if (random_below(one_in == 2 ? 3 : 12) == 0) PUSH(&chosen, text_format("'%s'", words[i]));
    return text_format("%s: [%s], ", key, strings_join(&chosen, ", "));
}

static const char *section(const char *key, const char *first, const char *second) {
    return *first || *second ? text_format("%s: {%s%s}, ", key, first, second) : "";
}

static const char *random_section(const char *key, const char *allow, const char *deny,
                                  const char *const *words) {
    const char *allowed = random_list(allow, words, 2);
    return section(key, allowed, deny ? random_list(deny, words, 3) : "");
}

static struct document *random_tier(bool grants_only) {
    const char *deny = grants_only ? NULL : "deny";
    const char *read = random_section("read", "allow", deny, paths),
               *write = random_section("write", "allow", deny, paths);
    const char *network = random_section("network", "allowlist", grants_only ? NULL : "denylist", patterns);
    const char *environment = random_section("environment", "allow", NULL, variables);
    const char *pids = random_below(2) ? text_format("resources: {max_pids: %zu}", 1 + random_below(9)) : "";
    return parse_valid(
        text_format("{%s%s%s%s}", section("filesystem", read, write), network, environment, pids));
}

static documents random_tiers(uint64_t seed) {
    documents tiers = {0};
    arena_free(NULL);
    random_seed(seed);
    for (size_t count = 1 + random_below(MAX_TIERS); count; count--) PUSH(&tiers, random_tier(false));
    return tiers;
}

static bool matches(enum list_id id, const char *rule, const char *candidate) {
    if (list_info[id].entry == ENTRY_PATH)
        return fnmatch(text_format("%s/*", rule[1] ? rule : ""), text_format("%s/", candidate), 0) == 0;
    if (list_info[id].entry == ENTRY_VARIABLE) return fnmatch(rule, candidate, 0) == 0;
    const char *port = strchr(rule, ':');
    const char *host = text_after(rule, "10.0.0.0/8")    ? "10.*"
                       : text_after(rule, "10.1.0.0/16") ? "10.1.*"
                                                         : text_slice(rule, strcspn(rule, ":"));
    return fnmatch(text_format("%s%s", host, port ? port : ":*"), candidate, 0) == 0;
}

static bool lists(const struct document *document, enum list_id id, const char *candidate) {
    EACH (rule, &document->lists[id].rules)
        if (matches(id, rule->text, candidate)) return true;
    return false;
}

static bool grants(const struct document *document, enum list_id id, const char *candidate) {
    return lists(document, id, candidate) || (id == LIST_READ && lists(document, LIST_WRITE, candidate));
}

static bool forbids(const struct document *tier, enum list_id id, const char *candidate) {
    enum list_state state = tier->lists[id].state;
    if (id == LIST_WRITE && (forbids(tier, LIST_READ, candidate) || lists(tier, LIST_WRITE_DENY, candidate)))
        return true;
    if (id == LIST_READ && lists(tier, LIST_READ_DENY, candidate)) return true;
    if (id == LIST_HOSTS && lists(tier, LIST_HOSTS_DENY, candidate)) return true;
    return state == STATE_EMPTY || (state == STATE_LISTED && !grants(tier, id, candidate));
}

static bool permits(const struct document *effective, enum list_id id, const char *candidate) {
    return grants(effective, id, candidate) && !forbids(effective, id, candidate);
}

static void it_permits_exactly_what_some_tier_grants_and_none_forbids(void **state) {
    size_t permitted = 0, withheld = 0;
    (void)state;
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        documents tiers = random_tiers(seed);
        const struct document *effective = cascade(&tiers);
        for (size_t i = 0; i < COUNT(questions); i++)
            for (const char *const *candidate = questions[i].candidates; *candidate; candidate++) {
                enum list_id id = questions[i].id;
                bool granted = false, forbidden = false, actual = permits(effective, id, *candidate);
                EACH (tier, &tiers) {
                    granted |= (*tier)->lists[id].state == STATE_LISTED && grants(*tier, id, *candidate);
                    forbidden |= forbids(*tier, id, *candidate);
                }
                granted |= id == LIST_READ && lists(effective, LIST_WRITE, *candidate);
                if (actual != (granted && !forbidden))
                    fail_msg("seed %u: %s %s", (unsigned)seed, list_info[id].key, *candidate);
                permitted += actual;
                withheld += granted && forbidden;
            }
    }
    assert_true(permitted > ROUNDS && withheld > ROUNDS);
}

static const char *summary(const struct document *effective) {
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT(questions); i++) {
        buffer_printf(&out, " state %d:", effective->lists[questions[i].id].state);
        for (const char *const *candidate = questions[i].candidates; *candidate; candidate++)
            buffer_add(&out, permits(effective, questions[i].id, *candidate) ? "y" : "n", 1);
    }
    return text_format("%s %u", buffer_text(&out), (unsigned)effective->settings[SETTING_PIDS].value);
}

static void order_does_not_matter_and_ceilings_take_the_lowest(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        documents tiers = random_tiers(seed);
        const struct document *effective = cascade(&tiers);
        for (size_t i = tiers.count - 1; i > 0; i--) {
            size_t j = random_below(i + 1);
            struct document *moved = tiers.items[i];
            tiers.items[i] = tiers.items[j];
            tiers.items[j] = moved;
        }
        assert_string_equal(summary(cascade(&tiers)), summary(effective));
        EACH (tier, &tiers)
            if ((*tier)->settings[SETTING_PIDS].stated)
                assert_true(effective->settings[SETTING_PIDS].value >= 1 &&
                            effective->settings[SETTING_PIDS].value <= (*tier)->settings[SETTING_PIDS].value);
    }
}

static void additions_only_add_and_never_pass_a_broader_tier(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        documents tiers = random_tiers(seed);
        struct document *additions = random_tier(true);
        /* A flag cannot state an empty list of paths. */
        if (additions->lists[LIST_READ].state == STATE_EMPTY) continue;
        const char *before = summary(cascade(&tiers));
        cascade_extend(&tiers, additions);
        const struct document *effective = cascade(&tiers);
        const char *after = summary(effective);
        for (size_t i = 0; before[i]; i++)
            if (before[i] == 'y' && after[i] != 'y')
                fail_msg("seed %u: %s became %s", (unsigned)seed, before, after);
        for (size_t i = 0; i < COUNT(questions); i++)
            for (const char *const *candidate = questions[i].candidates; *candidate; candidate++)
                for (size_t tier = 0; tier + 1 < tiers.count; tier++)
                    assert_false(permits(effective, questions[i].id, *candidate) &&
                                 forbids(tiers.items[tier], questions[i].id, *candidate));
    }
}

static void capabilities_stay_restrictive_when_nothing_is_left(void **state) {
    documents tiers = {0};
    (void)state;
    PUSH(&tiers, parse_valid("capabilities: {allow: [file_read]}"));
    assert_null(document_restricts(cascade(&tiers), "file_read"));
    PUSH(&tiers, parse_valid("capabilities: {allow: [file_write]}"));
    assert_non_null(document_restricts(cascade(&tiers), "file_read"));
    assert_non_null(document_restricts(cascade(&tiers), "terminal_exec"));
}

static void conflicting_pins_are_errors(void **state) {
    documents tiers = {0};
    struct diagnostics found = {0};
    (void)state;
    PUSH(&tiers, parse_valid("network: {hosts: {db.test: 10.0.0.1}}"));
    PUSH(&tiers, parse_valid("network: {hosts: {DB.test: '::ffff:10.0.0.1'}}"));
    cascade_check(&tiers, &found);
    assert_int_equal(found.error_count, 0);
    PUSH(&tiers, parse_valid("network: {hosts: {db.test: 10.0.0.2}}"));
    cascade_check(&tiers, &found);
    assert_int_equal(found.error_count, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_permits_exactly_what_some_tier_grants_and_none_forbids),
        cmocka_unit_test(order_does_not_matter_and_ceilings_take_the_lowest),
        cmocka_unit_test(additions_only_add_and_never_pass_a_broader_tier),
        cmocka_unit_test(capabilities_stay_restrictive_when_nothing_is_left),
        cmocka_unit_test(conflicting_pins_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
