#include "policy/parse/reader.h"

#include "base/number.h"
#include "policy/parse/values.h"

static const char *const kind_names[] = {
    [NODE_NULL] = "nothing", [NODE_SCALAR] = "a single value", [NODE_LIST] = "a list", [NODE_MAP] = "a map"};
static const char *const kind_examples[] = {[NODE_NULL] = "",
                                            [NODE_SCALAR] = "",
                                            [NODE_LIST] = ", as in [a, b]",
                                            [NODE_MAP] = ", as in {key: value}"};

void reader_error(struct reader *reader, const struct node *node, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *message = text_vformat(format, args), *path = node_path(node);
    va_end(args);
    diagnose_error(reader->found, &node->origin, "%s%s%s", path, *path ? ": " : "", message);
}

/* Past the limit no more errors are listed, so there is no need to search for suggestions. */
static bool has_too_many_errors(const struct reader *reader) {
    return reader->found->error_count > MAX_DIAGNOSTICS;
}

bool reader_expect(struct reader *reader, const struct node *node, enum node_kind kind) {
    if (node->kind == NODE_NULL && text_equal(node->text, "~"))
        reader_error(reader, node, "a bare ~ is YAML's null; write \"~\" for the home directory");
    else if (kind == NODE_MAP && node->kind == NODE_SCALAR && text_after(node->text, "//"))
        reader_error(reader, node, "a comment starts with #, and not with //");
    else if (node->kind != kind)
        reader_error(reader, node, "expected %s%s, but found %s", kind_names[kind], kind_examples[kind],
                     kind_names[node->kind]);
    else if (node->children.count > MAX_LIST_ENTRIES)
        reader_error(reader, node, "more than %d entries; use broader ones", MAX_LIST_ENTRIES);
    else
        return true;
    return false;
}

static const struct key *find_key(const struct key *table, const char *name) {
    for (; table && table->name; table++)
        if (text_equal(table->name, name)) return table;
    return NULL;
}

static void report_unknown(struct reader *reader, const struct key *table, const struct node *member) {
    const char *name = member->key->text, *advice = NULL;
    strings names = {0};
    for (const struct key *key = table; key->name; key++) {
        PUSH(&names, key->name);
        if (!advice && find_key(key->members, name))
            advice = text_format("it belongs under \"%s\"", key->name);
    }
    PUSH(&names, NULL);
    if (text_equal(name, "rules"))
        advice = "it is from an older schema; write filesystem, network and tools sections";
    if (text_after(name, "profile")) advice = "name a profile with \"include\"";
    if (!advice) advice = text_format("did you mean \"%s\"?", words_nearest(names.items, name));
    diagnose_error(reader->found, &member->key->origin, "%s: unknown key; %s", node_path(member), advice);
}

bool reader_members(struct reader *reader, const struct key *table, const struct node *map) {
    if (!reader_expect(reader, map, NODE_MAP)) return false;
    EACH (member, &map->children) {
        const struct key *key = find_key(table, (*member)->key->text);
        if (has_too_many_errors(reader)) break;
        if (!key)
            report_unknown(reader, table, *member);
        else if ((*member)->kind != NODE_NULL)
            key->read(reader, key, *member);
    }
    for (; table->name; table++)
        if (table->required && !node_member(map, table->name))
            reader_error(reader, map, "\"%s\" is missing; add it", table->name);
    return true;
}

void reader_add(struct reader *reader, enum list_id id, const struct node *node, const char *text,
                const char *value) {
    if (has_too_many_errors(reader)) return;
    struct rule rule = {.value = value, .origin = node->origin};
    const char *problem = value_parse_entry(id, text, &rule);
    if (problem)
        reader_error(reader, node, "%s", problem);
    else
        document_add(reader->document, id, rule);
    if (!problem && rule.request) document_allow_ruled_host(reader->document, &rule);
}

void reader_unmapped(struct reader *reader, const struct node *node, const char *what) {
    const struct node *named = node->key ? node->key : node;
    document_add(reader->document, LIST_UNMAPPED, (struct rule){.text = what, .origin = named->origin});
}

void read_map(struct reader *reader, const struct key *key, const struct node *node) {
    reader_members(reader, key->members, node);
}

void read_list(struct reader *reader, const struct key *key, const struct node *node) {
    enum list_id id = (enum list_id)key->target;
    if (!reader_expect(reader, node, NODE_LIST)) return;
    document_state(reader->document, id, node->key->origin);
    EACH (entry, &node->children)
        if (reader_expect(reader, *entry, NODE_SCALAR)) reader_add(reader, id, *entry, (*entry)->text, NULL);
}

void read_pairs(struct reader *reader, const struct key *key, const struct node *node) {
    enum list_id id = (enum list_id)key->target;
    if (!reader_expect(reader, node, NODE_MAP)) return;
    document_state(reader->document, id, node->key->origin);
    EACH (pair, &node->children)
        if (reader_expect(reader, *pair, NODE_SCALAR))
            reader_add(reader, id, *pair, (*pair)->key->text, (*pair)->text);
}

void read_setting(struct reader *reader, const struct key *key, const struct node *node) {
    enum setting_id id = (enum setting_id)key->target;
    struct setting setting = {.stated = true, .origin = node->origin};
    if (!reader_expect(reader, node, NODE_SCALAR)) return;
    const char *problem = value_parse_setting(id, node->text, &setting.value);
    if (problem)
        reader_error(reader, node, "%s", problem);
    else
        document_tighten(reader->document, id, &setting);
}

void read_text(struct reader *reader, const struct key *key, const struct node *node) {
    if (reader_expect(reader, node, NODE_SCALAR) && key->required && !*text_trim(node->text))
        reader_error(reader, node, "this is blank; fill it in");
}

void read_texts(struct reader *reader, const struct key *key, const struct node *node) {
    if (!reader_expect(reader, node, NODE_LIST)) return;
    EACH (entry, &node->children) (key->choices ? read_choice : read_text)(reader, key, *entry);
}

void read_choice(struct reader *reader, const struct key *key, const struct node *node) {
    int index = 0;
    if (!reader_expect(reader, node, NODE_SCALAR)) return;
    const char *problem = value_parse_choice(key->choices, node->text, &index);
    if (problem) reader_error(reader, node, "%s", problem);
}

void read_bool(struct reader *reader, const struct key *key, const struct node *node) {
    static const char *const spellings[] = {"true", "True", "TRUE", "false", "False", "FALSE", NULL};
    (void)key;
    if (reader_expect(reader, node, NODE_SCALAR) && (node->quoted || words_find(spellings, node->text) < 0))
        reader_error(reader, node, "expected true or false, with no quotes");
}

static void check_count(struct reader *reader, const struct node *node, unsigned minimum) {
    uint64_t count = 0;
    if (reader_expect(reader, node, NODE_SCALAR) &&
        (!number_parse(node->text, UINT32_MAX, &count) || count < minimum))
        reader_error(reader, node, "expected a whole number from %u to 4294967295", minimum);
}

void read_count(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    check_count(reader, node, 0);
}

void read_positive_count(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    check_count(reader, node, 1);
}
