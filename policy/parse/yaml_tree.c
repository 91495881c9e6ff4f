#include "policy/parse/yaml_tree.h"

#include <yaml.h>

struct anchor {
    const char *name;
    const struct node *node; /* NULL until it has ended */
};

struct builder {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *data;
    size_t length;
    struct origin source;
    struct diagnostics *found;
    VEC(struct anchor) anchors;
    size_t aliased_nodes, aliased_bytes;
};

static const char quote_wildcards[] =
    "an unquoted * starts a YAML alias; quote a wildcard, as in \"*.example.com\"";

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

static bool is_merge(const struct node *member) {
    return !member->key->quoted && text_equal(member->key->text, "<<");
}

static void adopt(struct node *parent, struct node *child) {
    child->parent = parent;
    child->index = parent->children.count;
    PUSH(&parent->children, child);
}

static void keep_first_of_each_key(struct node *map) {
    size_t kept = 0;
    SORT(&map->children, compare_keys);
    EACH (member, &map->children)
        if (!kept || !text_equal(map->children.items[kept - 1]->key->text, (*member)->key->text))
            map->children.items[kept++] = *member;
    map->children.count = kept;
}

/* A map's own keys win over merged ones, and an earlier merged map's over a later one's. */
static bool merge_into(const struct builder *builder, struct node *map, const struct node *merge) {
    bool is_list = merge->kind == NODE_LIST;
    for (size_t i = 0; i < (is_list ? merge->children.count : 1); i++) {
        const struct node *source = is_list ? merge->children.items[i] : merge;
        if (source->kind != NODE_MAP)
            return reject(builder, source, "<< merges a map or a list of maps, as in <<: *defaults");
        EACH (member, &source->children) adopt(map, (struct node *)*member);
    }
    keep_first_of_each_key(map);
    return true;
}

static bool expand_merge_key(const struct builder *builder, struct node *map) {
    const struct node *merge = NULL;
    size_t count = map->children.count;
    map->children.count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct node *member = map->children.items[i];
        if (is_merge(member))
            merge = member;
        else
            adopt(map, (struct node *)member);
    }
    return !merge || merge_into(builder, map, merge);
}

static const char *too_deep(void) {
    return text_format("nested more than %d levels deep; flatten it", MAX_POLICY_DEPTH);
}

/* NULL, or the limit that was reached. Each use gets its own copy, so that an error names the path to it. */
static const char *copy_value(struct builder *builder, const struct node *from, struct node *to,
                              unsigned depth) {
    builder->aliased_bytes += (from->text ? strlen(from->text) : 0) + (to->key ? strlen(to->key->text) : 0);
    if (++builder->aliased_nodes > MAX_ALIASED_NODES || builder->aliased_bytes > MAX_POLICY_BYTES)
        return text_format("aliases expand to more than %d values or 1 MiB; use fewer", MAX_ALIASED_NODES);
    if (!from->text && depth > MAX_POLICY_DEPTH) return too_deep();
    to->kind = from->kind;
    to->text = from->text;
    to->quoted = from->quoted;
    EACH (original, &from->children) {
        struct node *child = NEW(struct node);
        *child = (struct node){.origin = (*original)->origin,
                               .parent = to,
                               .key = (*original)->key,
                               .index = to->children.count};
        const char *problem = copy_value(builder, *original, child, depth + 1);
        if (problem) return problem;
        PUSH(&to->children, child);
    }
    return NULL;
}

static bool fill_alias(struct builder *builder, struct node *node, unsigned depth) {
    const char *name = (const char *)builder->event.data.alias.anchor;
    for (size_t i = builder->anchors.count; i--;) {
        const struct anchor *anchor = &builder->anchors.items[i];
        if (!text_equal(anchor->name, name)) continue;
        const char *problem = anchor->node ? copy_value(builder, anchor->node, node, depth)
                                           : "this alias lies inside its own anchor; move it out";
        return !problem || reject(builder, node, problem);
    }
    return reject(builder, node,
                  text_format("no anchor &%.80s comes before this; %s", name, quote_wildcards));
}

static bool build(struct builder *builder, struct node *node, unsigned depth);

static bool fill_children(struct builder *builder, struct node *node, unsigned depth) {
    node->kind = builder->event.type == YAML_MAPPING_START_EVENT ? NODE_MAP : NODE_LIST;
    if (depth > MAX_POLICY_DEPTH) return reject(builder, node, too_deep());
    while (advance(builder)) {
        if (builder->event.type == YAML_SEQUENCE_END_EVENT) return true;
        if (builder->event.type == YAML_MAPPING_END_EVENT) {
            report_duplicates(builder, node);
            return expand_merge_key(builder, node);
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

static const char *anchor_of(const yaml_event_t *event) {
    return (const char *)(event->type == YAML_SCALAR_EVENT          ? event->data.scalar.anchor
                          : event->type == YAML_MAPPING_START_EVENT ? event->data.mapping_start.anchor
                                                                    : event->data.sequence_start.anchor);
}

static bool build(struct builder *builder, struct node *node, unsigned depth) {
    node->origin = origin_at(builder, builder->event.start_mark);
    if (builder->event.type == YAML_ALIAS_EVENT) return fill_alias(builder, node, depth);
    const char *name = anchor_of(&builder->event);
    size_t slot = builder->anchors.count;
    if (name && slot == MAX_ANCHORS)
        return reject(builder, node, text_format("more than %d anchors; use fewer", MAX_ANCHORS));
    if (name) PUSH(&builder->anchors, (struct anchor){text_slice(name, strlen(name)), NULL});
    bool built = builder->event.type == YAML_SCALAR_EVENT ? fill_scalar(builder, node)
                                                          : fill_children(builder, node, depth);
    if (name) builder->anchors.items[slot].node = node;
    return built;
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
