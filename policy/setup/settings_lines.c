/* The formats that have a setting on each line: npm's and pip's INI, Java's properties, Go's env file, and
 * Yarn 1's. */
#include "policy/setup/settings_file.h"

static const char *unquoted(const char *text) {
    size_t length = strlen(text);
    return length > 1 && strchr("\"'", *text) && text[length - 1] == *text ? text_slice(text + 1, length - 2)
                                                                           : text;
}

/* An npm key can hold a colon, so `=` goes first. Pip has sections, and takes whichever comes first. */
static size_t key_length(enum settings_format format, const char *line, bool in_section) {
    if (format == FORMAT_YARNRC)
        return *line == '"' ? strcspn(line + 1, "\"") + 1 + !!strchr(line + 1, '"') : strcspn(line, " \t");
    return strcspn(line, format == FORMAT_PROPERTIES ? "=: \t" : in_section ? "=:" : "=");
}

/* npm ends a value that is not quoted at a comment. */
static const char *value_of(enum settings_format format, const char *rest, bool in_section) {
    rest += strspn(rest, " \t");
    const char *value = text_trim(rest + (format != FORMAT_YARNRC && *rest && strchr("=:", *rest)));
    if (format != FORMAT_INI || in_section) return value;
    if (!*rest) return "true";
    return unquoted(value) == value ? text_trim(text_slice(value, strcspn(value, ";#"))) : value;
}

static void continue_value(struct toml_entry *last, const char *separator, const char *line) {
    last->texts.items[0] = last->raw = text_format("%s%s%s", last->raw, separator, line);
}

const char *lines_parse(enum settings_format format, const char *text, toml_entries *out) {
    const strings lines = text_split(text, '\n');
    const char *section = NULL;
    size_t first = out->count;
    if (lines.count > MAX_TOML_ENTRIES) return text_format("it has more than %d lines", MAX_TOML_ENTRIES);
    EACH (written, &lines) {
        const char *line = text_trim(*written);
        struct toml_entry *last = out->count > first ? &out->items[out->count - 1] : NULL, value = {0};
        bool is_continued = format == FORMAT_PROPERTIES && last && text_ends_with(last->raw, "\\");
        if (!is_continued && (!*line || strchr(format == FORMAT_PROPERTIES ? "#!" : "#;", *line))) continue;
        if (is_continued || (section && last && strchr(" \t", **written))) {
            continue_value(last, "\n    ", line);
        } else if (format == FORMAT_INI && *line == '[') {
            section = text_slice(line + 1, strcspn(line + 1, "]"));
            first = out->count;
        } else {
            size_t length = key_length(format, line, section);
            if (section) PUSH(&value.path, section);
            PUSH(&value.path, unquoted(text_trim(text_slice(line, length))));
            value.raw = value_of(format, line + length, section);
            PUSH(&value.texts, unquoted(value.raw));
            PUSH(out, value);
        }
    }
    return NULL;
}

static bool is_in(const struct toml_entry *value, const char *section) {
    return value->path.count > 1 && text_equal(value->path.items[0], section);
}

/* Python refuses a section or a key that comes twice. */
static void format_section(struct buffer *out, const toml_entries *values, const char *section) {
    buffer_printf(out, "[%s]\n", section);
    EACH (value, values) {
        bool counts = is_in(value, section);
        for (const struct toml_entry *later = value + 1; counts && later < values->items + values->count;
             later++)
            counts = !is_in(later, section) || strcasecmp(later->path.items[1], value->path.items[1]) != 0;
        if (counts) buffer_printf(out, "%s = %s\n", value->path.items[1], value->raw);
    }
}

const char *lines_format(enum settings_format format, const toml_entries *values) {
    struct buffer out = {0};
    strings sections = {0};
    EACH (value, values) {
        const char *name = value->path.items[0];
        if (value->path.count > 1)
            PUSH(&sections, name);
        else if (format == FORMAT_YARNRC)
            buffer_printf(&out, "%s %s\n", toml_quoted(name), value->raw);
        else
            buffer_printf(&out, "%s=%s\n", name, value->raw);
    }
    strings_sort_unique(&sections);
    EACH (section, &sections) format_section(&out, values, *section);
    return buffer_text(&out);
}
