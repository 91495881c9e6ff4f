#include "runner/learn/yaml.h"

#include "base/format/json_read.h"

#include <ctype.h>
#include <json-c/json_object_iterator.h>
#include <strings.h>

enum { LINE_COLUMNS = 110, MAX_REMARKS = 5, MAX_REMARK_BYTES = 200, MAX_NAMED_RUNS = 4, SHORT_ID_LENGTH = 8 };

/* YAML 1.1 breaks lines at the first two, and allows the others nowhere. */
static const char *printable(const char *text) {
    static const char *const escapes[][2] = {{"\xe2\x80\xa8", "\\u2028"},
                                             {"\xe2\x80\xa9", "\\u2029"},
                                             {"\xef\xbb\xbf", "\\ufeff"},
                                             {"\xef\xbf\xbe", "\\ufffe"},
                                             {"\xef\xbf\xbf", "\\uffff"}};
    text = text_printable(text);
    for (size_t i = 0; i < COUNT(escapes); i++) text = text_replace(text, escapes[i][0], escapes[i][1]);
    return text;
}

bool yaml_is_plain_text(const char *text) { return text_equal(printable(text), text); }

static bool needs_quotes(const char *text) {
    static const char *const keywords[] = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"};
    for (size_t i = 0; i < COUNT(keywords); i++)
        if (strcasecmp(text, keywords[i]) == 0) return true;
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("/._-", *at)) return true;
    return !isalpha((unsigned char)*text) && *text != '/';
}

static const char *scalar(const char *text) {
    if (!needs_quotes(text)) return text;
    return text_format("\"%s\"", printable(text_replace(text_replace(text, "\\", "\\\\"), "\"", "\\\"")));
}

static const char *flow(struct json_object *value) {
    strings parts = {0};
    if (json_object_is_type(value, json_type_string)) return scalar(json_object_get_string(value));
    if (json_object_is_type(value, json_type_array)) {
        EACH_JSON (item, value) PUSH(&parts, flow(item));
        return text_format("[%s]", strings_join(&parts, ", "));
    }
    if (!json_object_is_type(value, json_type_object)) return json_object_to_json_string(value);
    const struct json_object_iterator end = json_object_iter_end(value);
    for (struct json_object_iterator at = json_object_iter_begin(value); !json_object_iter_equal(&at, &end);
         json_object_iter_next(&at))
        PUSH(&parts, text_format("%s: %s", scalar(json_object_iter_peek_name(&at)),
                                 flow(json_object_iter_peek_value(&at))));
    return text_format("{%s}", strings_join(&parts, ", "));
}

static const char *member(const struct proposed *entry) {
    return entry->name ? text_format("%s: %s", scalar(entry->name), flow(entry->value)) : flow(entry->value);
}

static void end_line(struct buffer *out, const char *note) {
    buffer_printf(out, "%s%s\n", note ? "  # " : "", note ? printable(note) : "");
}

/* Writes the sections that the previous key has not opened, and the key. Returns its indentation. */
static int begin_key(struct buffer *out, const char *key, const char *previous) {
    const strings parts = text_split(key, '.'), open = text_split(previous, '.');
    size_t depth = 0;
    while (depth + 1 < parts.count && depth < open.count && text_equal(parts.items[depth], open.items[depth]))
        depth++;
    for (; depth < parts.count; depth++)
        buffer_printf(out, "%*s%s:%s", 2 * (int)depth, "", scalar(parts.items[depth]),
                      depth + 1 < parts.count ? "\n" : "");
    return 2 * (int)depth - 2;
}

static void add_flow(struct buffer *out, const struct proposed *entries, size_t count, int indent) {
    buffer_printf(out, " %c", entries->name ? '{' : '[');
    for (size_t i = 0; i < count; i++) {
        const char *text = member(&entries[i]), *line = strrchr(out->data, '\n');
        if (i && strlen(line) + strlen(text) > LINE_COLUMNS)
            buffer_printf(out, ",\n%*s%s", indent + 2, "", text);
        else
            buffer_printf(out, "%s%s", i ? ", " : "", text);
    }
    buffer_printf(out, "%c", entries->name ? '}' : ']');
}

static void add_key(struct buffer *out, const struct proposed *entries, size_t count, const char *previous) {
    int indent = begin_key(out, entries->key, previous);
    bool needs_lines = false;
    for (size_t i = 0; i < count; i++)
        needs_lines |=
            (entries[i].note && count > 1) || json_object_is_type(entries[i].value, json_type_object);
    if (entries->is_setting)
        buffer_printf(out, " %s", flow(entries->value));
    else if (!needs_lines)
        add_flow(out, entries, count, indent);
    end_line(out, needs_lines ? NULL : entries->note);
    for (size_t i = 0; needs_lines && i < count; i++) {
        buffer_printf(out, "%*s%s%s", indent + 2, "", entries[i].name ? "" : "- ", member(&entries[i]));
        end_line(out, entries[i].note);
    }
}

static void add_remarks(struct buffer *out, const char *heading, const strings *remarks) {
    if (remarks->count) buffer_printf(out, "# %s\n", heading);
    for (size_t i = 0; i < remarks->count && i < MAX_REMARKS; i++) {
        const char *text = remarks->items[i];
        buffer_printf(out, "#   %s%s\n", printable(text_slice(text, strnlen(text, MAX_REMARK_BYTES))),
                      strlen(text) > MAX_REMARK_BYTES ? "..." : "");
    }
    if (remarks->count > MAX_REMARKS)
        buffer_printf(out, "#   and %zu more, which --json lists\n", remarks->count - MAX_REMARKS);
}

static const char *runs_text(const strings *ids) {
    strings short_ids = {0};
    if (ids->count > MAX_NAMED_RUNS) return text_format("%zu runs", ids->count);
    EACH (id, ids) PUSH(&short_ids, printable(text_slice(*id, strnlen(*id, SHORT_ID_LENGTH))));
    return text_format("run%s %s", ids->count > 1 ? "s" : "", strings_join(&short_ids, ", "));
}

const char *yaml_of_proposal(const struct proposal *proposal) {
    struct buffer out = {0};
    const struct proposed *entries = proposal->entries.items;
    buffer_printf(&out,
                  "# Learned from %s. A job chooses what it uses, so review this before you rely on it.\n",
                  runs_text(&proposal->run_ids));
    if (!proposal->entries.count) buffer_printf(&out, "include: []  # the baseline was enough\n");
    for (size_t first = 0, end = 0; first < proposal->entries.count; first = end) {
        while (end < proposal->entries.count && text_equal(entries[end].key, entries[first].key)) end++;
        add_key(&out, &entries[first], end - first, first ? entries[first - 1].key : "");
    }
    add_remarks(&out, "Used, and not granted:", &proposal->left_out);
    add_remarks(&out, "Refused, and not granted:", &proposal->refused);
    add_remarks(&out, "Not recorded, so this policy may fall short:", &proposal->lost);
    return buffer_text(&out);
}
