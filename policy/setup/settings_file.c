#include "policy/setup/settings_file.h"

#include "policy/parse/yaml_tree.h"

#include <expat.h>

static strings extended(const strings *path, const char *name) {
    strings longer = {0};
    EACH (component, path) PUSH(&longer, *component);
    PUSH(&longer, name);
    return longer;
}

/* A plain scalar may be a number or a boolean, and stays plain if it can in flow style. */
static const char *yaml_scalar(const struct node *node) {
    bool is_plain = !node->quoted && !node->text[strspn(node->text, "abcdefghijklmnopqrstuvwxyz0123456789.")];
    return is_plain ? node->text : toml_quoted(node->text);
}

static void add_yaml(const struct node *node, const strings *path, toml_entries *out) {
    struct toml_entry value = {*path, NULL, {0}};
    strings items = {0};
    size_t index = 0;
    if (node->text && path->count) {
        value.raw = yaml_scalar(node);
        PUSH(&value.texts, node->text);
    }
    EACH (child, &node->children) {
        const strings inner =
            extended(path, node->kind == NODE_MAP ? (*child)->key->text : text_format("[%zu]", index++));
        if (node->kind == NODE_MAP || !(*child)->text) add_yaml(*child, &inner, out);
        if (node->kind == NODE_MAP || !(*child)->text) continue;
        PUSH(&items, yaml_scalar(*child));
        PUSH(&value.texts, (*child)->text);
    }
    if (items.count && path->count) value.raw = text_format("[%s]", strings_join(&items, ", "));
    if (value.raw) PUSH(out, value);
}

struct xml_reader {
    XML_Parser parser;
    toml_entries *out;
    strings
        path; /* each element's name, and below the second level a number that tells it from its siblings */
    size_t depth, elements;
    struct buffer text;
    bool is_leaf;
};

static void start_element(void *argument, const char *name, const char **attributes) {
    struct xml_reader *reader = argument;
    (void)attributes;
    reader->path = extended(&reader->path, text_format("%s", name));
    if (++reader->depth > 2) PUSH(&reader->path, text_format("[%zu]", reader->elements++));
    reader->text = (struct buffer){0};
    reader->is_leaf = true;
    if (reader->depth > MAX_TOML_DEPTH || reader->out->count > MAX_TOML_ENTRIES)
        XML_StopParser(reader->parser, XML_FALSE);
}

static void add_text(void *argument, const char *text, int length) {
    buffer_add(&((struct xml_reader *)argument)->text, text, (size_t)length);
}

static void end_element(void *argument, const char *name) {
    struct xml_reader *reader = argument;
    const char *text = text_trim(buffer_text(&reader->text));
    struct toml_entry value = {reader->path, text, {0}};
    (void)name;
    PUSH(&value.texts, text);
    if (reader->is_leaf && *text) PUSH(reader->out, value);
    reader->is_leaf = false;
    reader->path.count -= reader->depth-- > 2 ? 2 : 1;
}

static const char *parse_xml(const char *text, toml_entries *out) {
    /* So that the elements of two files stay apart. */
    struct xml_reader reader = {XML_ParserCreate("UTF-8"), out, .elements = out->count * MAX_SETTINGS_BYTES};
    if (!reader.parser) arena_exhausted();
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, start_element, end_element);
    XML_SetCharacterDataHandler(reader.parser, add_text);
    /* Debian 13's expat asks for XML_GetCurrentLineNumber64, which Debian 12's lacks. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    const char *problem = XML_Parse(reader.parser, text, (int)strlen(text), XML_TRUE) == XML_STATUS_OK
                              ? NULL
                              : text_format("line %lu: %s", XML_GetCurrentLineNumber(reader.parser),
                                            XML_ErrorString(XML_GetErrorCode(reader.parser)));
#pragma GCC diagnostic pop
    XML_ParserFree(reader.parser);
    return problem;
}

const char *settings_file_parse(enum settings_format format, const char *text, toml_entries *out) {
    struct diagnostics found = {0};
    size_t line = 0;
    if (format == FORMAT_XML) return parse_xml(text, out);
    if (format == FORMAT_TOML)
        return toml_parse(text, out, &line) ? NULL
                                            : text_format("line %zu is not TOML, or is past a limit", line);
    if (format != FORMAT_YAML) return lines_parse(format, text, out);
    const struct node *root = yaml_tree_parse(text, strlen(text), (struct origin){.source = "YAML"}, &found);
    if (!root) return found.errors.items[0];
    if (root->kind == NODE_MAP) add_yaml(root, &(strings){0}, out);
    return out->count > MAX_TOML_ENTRIES ? text_format("it has more than %d values", MAX_TOML_ENTRIES) : NULL;
}

static const char *xml_escaped(const char *text) {
    return text_replace(text_replace(text_replace(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
}

/* Takes those with the first one's name at `depth` out of `values`. */
static toml_entries take_group(toml_entries *values, size_t depth, size_t components) {
    const strings first = values->items->path;
    toml_entries group = {0};
    size_t left = 0;
    EACH (value, values) {
        bool same = value->path.count >= depth + components;
        for (size_t i = depth; same && i < depth + components; i++)
            same = text_equal(value->path.items[i], first.items[i]);
        if (same)
            PUSH(&group, *value);
        else
            values->items[left++] = *value;
    }
    values->count = left;
    return group;
}

static toml_entries deeper_than(const toml_entries *group, size_t depth) {
    toml_entries deeper = {0};
    EACH (value, group)
        if (value->path.count > depth) PUSH(&deeper, *value);
    return deeper;
}

/* Maven takes the first mirror that matches, so the user's file is listed first, and its value counts. */
static void format_xml(struct buffer *out, toml_entries values, size_t depth) {
    size_t components = depth < 2 ? 1 : 2;
    while (values.count) {
        const toml_entries group = take_group(&values, depth, components),
                           deeper = deeper_than(&group, depth + components);
        if (!group.items) return;
        const char *name = group.items->path.items[depth];
        buffer_printf(out, "<%s>%s", name, deeper.count ? "\n" : xml_escaped(group.items->raw));
        format_xml(out, deeper, depth + components);
        buffer_printf(out, "</%s>\n", name);
    }
}

static bool is_index(const char *name) { return *name == '['; }

/* In flow style, below the top. */
static void format_yaml(struct buffer *out, toml_entries values, size_t depth) {
    while (values.count) {
        const toml_entries group = take_group(&values, depth, 1), deeper = deeper_than(&group, depth + 1);
        if (!group.items) return;
        const char *name = group.items->path.items[depth];
        const char *brackets = !deeper.count                                   ? NULL
                               : is_index(deeper.items->path.items[depth + 1]) ? "[]"
                                                                               : "{}";
        if (!depth || !is_index(name)) buffer_printf(out, "%s: ", toml_quoted(name));
        buffer_printf(out, "%.*s", brackets ? 1 : MAX_SETTINGS_BYTES,
                      brackets ? brackets : group.items[group.count - 1].raw);
        format_yaml(out, deeper, depth + 1);
        buffer_printf(out, "%s%s", brackets ? brackets + 1 : "", !depth ? "\n" : values.count ? ", " : "");
    }
}

static const char *format_git(const toml_entries *values) {
    struct buffer out = {0};
    EACH (value, values)
        buffer_printf(&out, "%s", git_config_format(&(struct git_entry){value->path.items[0], value->raw}));
    return buffer_text(&out);
}

const char *settings_file_format(enum settings_format format, const toml_entries *values) {
    struct buffer out = {0};
    toml_entries copy = {0};
    if (format == FORMAT_GIT) return format_git(values);
    if (format == FORMAT_TOML) return toml_format(values);
    if (format != FORMAT_XML && format != FORMAT_YAML) return lines_format(format, values);
    EACH (value, values) PUSH(&copy, *value);
    (format == FORMAT_XML ? format_xml : format_yaml)(&out, copy, 0);
    return buffer_text(&out);
}
