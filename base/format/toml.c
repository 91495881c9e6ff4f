#include "base/format/toml.h"

#include <ctype.h>

#define BARE "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

/* The table that an array's latest [[header]] began. */
struct last_table {
    const char *array;
    size_t index;
};

struct parser {
    const char *at;
    toml_entries *out;
    VEC(struct last_table) arrays;
};

const char *toml_quoted(const char *text) {
    struct buffer out = {0};
    buffer_add(&out, "\"", 1);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') buffer_add(&out, "\\", 1);
        if (iscntrl((unsigned char)*text))
            buffer_printf(&out, "\\u%04x", *text);
        else
            buffer_add(&out, text, 1);
    }
    buffer_add(&out, "\"", 1);
    return out.data;
}

static bool take(struct parser *parser, const char *token) {
    parser->at += strspn(parser->at, " \t");
    const char *rest = text_after(parser->at, token);
    if (rest) parser->at = rest;
    return rest;
}

static void skip_blank_lines(struct parser *parser) {
    for (parser->at += strspn(parser->at, " \t\r\n"); *parser->at == '#';
         parser->at += strspn(parser->at, " \t\r\n"))
        parser->at = strchrnul(parser->at, '\n');
}

static bool read_code_point(struct parser *parser, size_t digits, struct buffer *out) {
    if (strspn(parser->at, "0123456789abcdefABCDEF") < digits) return false;
    unsigned long code = strtoul(text_slice(parser->at, digits), NULL, 16);
    unsigned more = code > 0xffff ? 3 : code > 0x7ff ? 2 : code > 0x7f;
    if (!code || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return false;
    parser->at += digits;
    buffer_add(out, &(unsigned char){(unsigned char)((more ? 0xff80U >> more : 0) | code >> 6 * more)}, 1);
    while (more--) buffer_add(out, &(unsigned char){0x80 | (code >> 6 * more & 0x3f)}, 1);
    return true;
}

static bool read_escape(struct parser *parser, bool is_multiline, struct buffer *out) {
    static const char letters[] = "btnfre\"\\", meanings[] = "\b\t\n\f\r\x1b\"\\";
    size_t blank = strspn(parser->at, " \t\r\n");
    if (is_multiline && memchr(parser->at, '\n', blank)) {
        parser->at += blank;
        return true;
    }
    char letter = *parser->at;
    if (!letter) return false;
    parser->at++;
    const char *known = strchr(letters, letter);
    if (known) buffer_add(out, meanings + (known - letters), 1);
    return known || (strchr("xuU", letter) && read_code_point(parser,
                                                              letter == 'x'   ? 2
                                                              : letter == 'u' ? 4
                                                                              : 8,
                                                              out));
}

/* NULL if it is malformed. */
static const char *read_string(struct parser *parser) {
    const char quote[] = {*parser->at, '\0'};
    size_t marks = parser->at[1] == *quote && parser->at[2] == *quote ? 3 : 1;
    struct buffer text = {0};
    parser->at += marks;
    if (marks > 1) parser->at += text_after(parser->at, "\r\n") ? 2 : *parser->at == '\n';
    for (size_t run = 0; (run = strspn(parser->at, quote)) < marks || (marks > 1 && run > marks);) {
        char next = *parser->at;
        if (!next || (next == '\n' && marks == 1) || run > marks + 2) return NULL;
        parser->at++;
        if (next != '\\' || *quote == '\'')
            buffer_add(&text, &next, 1);
        else if (!read_escape(parser, marks > 1, &text))
            return NULL;
    }
    parser->at += marks;
    return buffer_text(&text);
}

static strings extended(const strings *path, const char *name) {
    strings longer = {0};
    EACH (component, path) PUSH(&longer, *component);
    PUSH(&longer, name);
    return longer;
}

static bool read_key(struct parser *parser, strings *path) {
    do {
        parser->at += strspn(parser->at, " \t");
        size_t length = strspn(parser->at, BARE);
        const char *name = length                                      ? text_slice(parser->at, length)
                           : *parser->at == '"' || *parser->at == '\'' ? read_string(parser)
                                                                       : NULL;
        if (!name || path->count >= MAX_TOML_DEPTH) return false;
        parser->at += length;
        *path = extended(path, name);
    } while (take(parser, "."));
    return true;
}

static bool read_pair(struct parser *parser, strings path);

static bool read_inline_table(struct parser *parser, const strings *path) {
    for (bool more = true;; more = take(parser, ",")) {
        skip_blank_lines(parser);
        if (take(parser, "}")) return true;
        if (!more || !read_pair(parser, *path)) return false;
        skip_blank_lines(parser);
    }
}

static bool read_value(struct parser *parser, const strings *path, struct buffer *raw, strings *texts);

/* Its tables become entries of their own. It is one itself unless it holds nothing else. */
static bool read_array(struct parser *parser, const strings *path, struct buffer *raw, strings *texts) {
    struct buffer items = {0};
    size_t count = 0;
    for (bool more = true;; more = take(parser, ","), count++) {
        struct buffer item = {0};
        skip_blank_lines(parser);
        if (take(parser, "]")) break;
        const strings inner = extended(path, text_format("[%zu]", count));
        if (!more || inner.count > MAX_TOML_DEPTH || !read_value(parser, &inner, &item, texts)) return false;
        if (item.length) buffer_printf(&items, "%s%s", items.length ? ", " : "", item.data);
        skip_blank_lines(parser);
    }
    if (items.length || !count) buffer_printf(raw, "[%s]", buffer_text(&items));
    return true;
}

static bool read_value(struct parser *parser, const strings *path, struct buffer *raw, strings *texts) {
    if (take(parser, "{")) return read_inline_table(parser, path);
    if (take(parser, "[")) return read_array(parser, path, raw, texts);
    bool is_string = *parser->at == '"' || *parser->at == '\'';
    size_t length = is_string ? 0 : strspn(parser->at, BARE "+:.");
    /* A space may stand between a date and its time. */
    if (length == strlen("1979-05-27") && parser->at[length] == ' ' &&
        isdigit((unsigned char)parser->at[length + 1]))
        length += 1 + strspn(parser->at + length + 1, BARE "+:.");
    const char *text = is_string ? read_string(parser) : length ? text_slice(parser->at, length) : NULL;
    if (!text) return false;
    parser->at += length;
    PUSH(texts, text);
    buffer_printf(raw, "%s", is_string ? toml_quoted(text) : text);
    return true;
}

static bool read_pair(struct parser *parser, strings path) {
    struct buffer raw = {0};
    strings texts = {0};
    if (!read_key(parser, &path) || !take(parser, "=") || !read_value(parser, &path, &raw, &texts))
        return false;
    if (raw.length) PUSH(parser->out, (struct toml_entry){path, raw.data, texts});
    return parser->out->count <= MAX_TOML_ENTRIES;
}

static struct last_table *last_table_of(const struct parser *parser, const char *array) {
    EACH (last, &parser->arrays)
        if (text_equal(last->array, array)) return last;
    return NULL;
}

static bool read_header(struct parser *parser, strings *table) {
    bool is_array = take(parser, "[");
    strings names = {0};
    if (!read_key(parser, &names) || !take(parser, is_array ? "]]" : "]")) return false;
    *table = (strings){0};
    for (size_t i = 0; i < names.count; i++) {
        PUSH(table, names.items[i]);
        const char *array = strings_join(table, "\n");
        struct last_table *last = last_table_of(parser, array);
        bool begins_table = is_array && i + 1 == names.count;
        if (begins_table && last) last->index++;
        if (begins_table && !last) PUSH(&parser->arrays, (struct last_table){array, 0});
        if (begins_table || last) PUSH(table, text_format("[%zu]", last ? last->index : 0));
    }
    return parser->arrays.count <= (size_t)MAX_TOML_DEPTH * MAX_TOML_DEPTH;
}

bool toml_parse(const char *text, toml_entries *out, size_t *bad_line) {
    struct parser parser = {text, out, {0}};
    strings table = {0};
    for (skip_blank_lines(&parser); *parser.at; skip_blank_lines(&parser)) {
        bool read = take(&parser, "[") ? read_header(&parser, &table) : read_pair(&parser, table);
        if (read && strchr("#\r\n", parser.at[strspn(parser.at, " \t")])) continue;
        for (*bad_line = 1; text < parser.at; text++) *bad_line += *text == '\n';
        return false;
    }
    return true;
}

static bool is_index(const char *name) { return *name == '[' && isdigit((unsigned char)name[1]); }

/* Each of `entries` has the same first `depth` components. Tables are written inline, so order does not
 * matter. It uses up `entries`. */
static void format_members(struct buffer *out, toml_entries entries, size_t depth) {
    while (entries.count) {
        const struct toml_entry first = *entries.items;
        const char *name = first.path.items[depth];
        toml_entries inner = {0};
        size_t left = 0;
        EACH (entry, &entries) {
            if (!text_equal(entry->path.items[depth], name))
                entries.items[left++] = *entry;
            else if (entry->path.count > depth + 1)
                PUSH(&inner, *entry);
        }
        entries.count = left;
        if (!depth || !is_index(name))
            buffer_printf(out, "%s = ", *name && !name[strspn(name, BARE)] ? name : toml_quoted(name));
        bool is_array = inner.count && is_index(inner.items->path.items[depth + 1]);
        buffer_printf(out, "%s", !inner.count ? first.raw : is_array ? "[" : "{");
        format_members(out, inner, depth + 1);
        buffer_printf(out, "%s%s",
                      !inner.count ? ""
                      : is_array   ? "]"
                                   : "}",
                      !depth ? "\n"
                      : left ? ", "
                             : "");
    }
}

const char *toml_format(const toml_entries *entries) {
    struct buffer out = {0};
    toml_entries copy = {0};
    EACH (entry, entries) PUSH(&copy, *entry);
    format_members(&out, copy, 0);
    return buffer_text(&out);
}
