#include "policy/parse/yaml_tree.h"

#include <yaml.h>

struct builder {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *data;
    size_t length;
    struct origin source;
    struct diagnostics *found;
};

static const char quote_wildcards[] = "an unquoted * starts a YAML alias, which a policy cannot use; "
                                      "quote a wildcard, as in \"*.example.com\"";

static struct origin origin_at(const struct builder *builder, yaml_mark_t mark) {
    struct origin origin = builder->source;
    origin.line = (unsigned)mark.line + 1;
    origin.column = (unsigned)mark.column + 1;
    return origin;
}

/* libyaml gives only a byte offset for a fault in the encoding. */
static yaml_mark_t mark_of_offset(const struct builder *builder, size_t offset) {
    yaml_mark_t mark = {0};
    for (size_t i = 0; i < offset && i < builder->length; i++) {
        unsigned char byte = (unsigned char)builder->data[i];
        if (byte == '\n')
            mark = (yaml_mark_t){.line = mark.line + 1};
        else if ((byte & 0xc0) != 0x80)
            mark.column++;
    }
    return mark;
}

static void report_syntax(const struct builder *builder) {
    const yaml_parser_t *parser = &builder->parser;
    if (parser->error == YAML_MEMORY_ERROR) arena_exhausted();
    const char *context = parser->context ? parser->context : "";
    struct origin origin = origin_at(builder, parser->problem_mark);
    if (parser->error == YAML_READER_ERROR) {
        origin = origin_at(builder, mark_of_offset(builder, parser->problem_offset));
        if (text_from_utf8(text_slice(builder->data, builder->length), builder->length))
            diagnose_error(builder->found, &origin, "%s; remove this one", parser->problem);
        else
            diagnose_error(builder->found, &origin, NOT_UTF8);
    } else if (strstr(context, "alias")) {
        origin = origin_at(builder, parser->context_mark);
        diagnose_error(builder->found, &origin, "%s", quote_wildcards);
    } else {
        const char *cure =
            strstr(context, "flow")
                ? "inside [ ] and { }, quote values that hold ${...} or commas"
                : "check the quotes, and look for tabs, non-breaking spaces or a Markdown fence";
        diagnose_error(builder->found, &origin, "not valid YAML: %s%s%s; %s", parser->problem,
                       *context ? " " : "", context, cure);
    }
}

static bool advance(struct builder *builder) {
    yaml_event_delete(&builder->event);
    if (yaml_parser_parse(&builder->parser, &builder->event)) return true;
    report_syntax(builder);
    return false;
}

static bool reject(const struct builder *builder, const struct node *node, const char *message) {
    diagnose_error(builder->found, &node->origin, "%s", message);
    return false;
}

static bool fill_scalar(const struct builder *builder, struct node *node) {
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    const yaml_event_t *event = &builder->event;
    const char *tag = (const char *)event->data.scalar.tag;
    node->text = text_slice((const char *)event->data.scalar.value, event->data.scalar.length);
    node->quoted = tag || event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    node->kind = !node->quoted && words_find(nulls, node->text) >= 0 ? NODE_NULL : NODE_SCALAR;
    if (tag && !text_equal(tag, YAML_STR_TAG))
        return reject(builder, node, "a policy cannot use YAML tags; quote a value that starts with !");
    return strlen(node->text) == event->data.scalar.length ||
           reject(builder, node, "this value holds a NUL character; remove it");
}

static int compare_keys(const void *a, const void *b) {
    const struct node *left = *(const struct node *const *)a, *right = *(const struct node *const *)b;
    int order = strcmp(left->key->text, right->key->text);
    return order ? order : left->index < right->index ? -1 : 1;
}

static void report_duplicates(const struct builder *builder, const struct node *map) {
    VEC(const struct node *) sorted = {0};
    EACH (child, &map->children) PUSH(&sorted, *child);
    SORT(&sorted, compare_keys);
    for (size_t i = 1; i < sorted.count; i++) {
        const struct node *first = sorted.items[i - 1]->key, *again = sorted.items[i]->key;
        if (text_equal(first->text, again->text))
            diagnose_error(builder->found, &again->origin,
                           "duplicate key \"%.80s\", already on line %u; merge the two", again->text,
                           first->origin.line);
    }
}

static bool build(struct builder *builder, struct node *node, unsigned depth);

static bool fill_children(struct builder *builder, struct node *node, unsigned depth) {
    if (depth > MAX_POLICY_DEPTH)
        return reject(builder, node,
                      text_format("nested more than %d levels deep; flatten it", MAX_POLICY_DEPTH));
    while (advance(builder)) {
        if (builder->event.type == YAML_SEQUENCE_END_EVENT) return true;
        if (builder->event.type == YAML_MAPPING_END_EVENT) {
            report_duplicates(builder, node);
            return true;
        }
        struct node *child = NEW(struct node);
        *child = (struct node){.parent = node, .index = node->children.count};
        if (node->kind == NODE_MAP) {
            struct node *key = NEW(struct node);
            if (!build(builder, key, depth + 1)) return false;
            if (!key->text) return reject(builder, key, "a key must be a plain word, not a list or a map");
            if (!advance(builder)) return false;
            child->key = key;
        }
        if (!build(builder, child, depth + 1)) return false;
        PUSH(&node->children, child);
    }
    return false;
}

static bool build(struct builder *builder, struct node *node, unsigned depth) {
    node->origin = origin_at(builder, builder->event.start_mark);
    if (builder->event.type == YAML_ALIAS_EVENT) return reject(builder, node, quote_wildcards);
    if (builder->event.type == YAML_SCALAR_EVENT) return fill_scalar(builder, node);
    node->kind = builder->event.type == YAML_MAPPING_START_EVENT ? NODE_MAP : NODE_LIST;
    return fill_children(builder, node, depth);
}

/* Reads to the end of the stream, so that a second document cannot be lost. Empty ones do not count. */
static const struct node *build_stream(struct builder *builder) {
    struct node *root = NEW(struct node);
    root->origin = origin_at(builder, (yaml_mark_t){0});
    while (advance(builder)) {
        if (builder->event.type == YAML_STREAM_END_EVENT) return root;
        if (builder->event.type != YAML_DOCUMENT_START_EVENT) continue;
        struct node *document = NEW(struct node);
        if (!advance(builder) || !build(builder, document, 1)) return NULL;
        if (root->kind == NODE_NULL)
            root = document;
        else if (document->kind != NODE_NULL)
            reject(builder, document, "a second YAML document starts here; give each policy its own file");
    }
    return NULL;
}

const struct node *yaml_tree_parse(const char *data, size_t length, struct origin source,
                                   struct diagnostics *found) {
    if (length > MAX_POLICY_BYTES) {
        diagnose_error(found, &source, "larger than 1 MiB; split it, or grant parent directories");
        return NULL;
    }
    struct builder builder = {.data = data, .length = length, .source = source, .found = found};
    if (!yaml_parser_initialize(&builder.parser)) arena_exhausted();
    yaml_parser_set_input_string(&builder.parser, (const unsigned char *)data, length);
    const struct node *root = build_stream(&builder);
    yaml_event_delete(&builder.event);
    yaml_parser_delete(&builder.parser);
    return root;
}

const char *node_path(const struct node *node) {
    if (!node->parent) return "";
    const char *above = node_path(node->parent);
    if (!node->key) return text_format("%s[%zu]", above, node->index);
    return text_format("%s%s%.80s", above, *above ? "." : "", node->key->text);
}

const struct node *node_member(const struct node *map, const char *key) {
    if (map->kind != NODE_MAP) return NULL;
    EACH (child, &map->children)
        if ((*child)->kind != NODE_NULL && text_equal((*child)->key->text, key)) return *child;
    return NULL;
}
