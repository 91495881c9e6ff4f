#include "base/format/git_config.h"

#include <ctype.h>

static const char blanks[] = " \t\r";

static const char *take_name(const char **at, const char *punctuation) {
    const char *start = *at;
    while (isalnum((unsigned char)**at) || (**at && strchr(punctuation, **at))) ++*at;
    char *name = text_slice(start, (size_t)(*at - start));
    for (char *c = name; *c; c++) *c = (char)tolower((unsigned char)*c);
    *at += strspn(*at, blanks);
    return name;
}

static const char *take_section(const char **at) {
    struct buffer section = {0};
    ++*at;
    buffer_printf(&section, "%s", take_name(at, "-."));
    if (**at == '"') {
        buffer_add(&section, ".", 1);
        for (++*at; **at != '"'; ++*at) {
            if (**at == '\\') ++*at;
            if (!**at || **at == '\n') return NULL;
            buffer_add(&section, *at, 1);
        }
        ++*at;
    }
    return *(*at)++ == ']' ? buffer_text(&section) : NULL;
}

static bool take_escape(const char **at, struct buffer *value) {
    static const char letters[] = "ntb\\\"", meanings[] = "\n\t\b\\\"";
    *at += text_after(*at, "\\\r\n") ? 2 : 1;
    const char *letter = **at ? strchr(letters, **at) : NULL;
    if (letter) buffer_add(value, &meanings[letter - letters], 1);
    return letter || **at == '\n';
}

static const char *take_value(const char **at) {
    struct buffer value = {0};
    size_t significant = 0;
    bool quoted = false;
    for (*at += strspn(*at, blanks); **at && **at != '\n' && (quoted || !strchr("#;", **at)); ++*at) {
        bool blank = !quoted && strchr(blanks, **at);
        if (**at == '"')
            quoted = !quoted;
        else if (**at != '\\')
            buffer_add(&value, *at, 1);
        else if (!take_escape(at, &value))
            return NULL;
        if (!blank) significant = value.length;
    }
    return quoted ? NULL : text_slice(buffer_text(&value), significant);
}

enum git_config_end git_config_parse(const char *text, git_entries *out) {
    const char *section = "", *at = text_after(text, "\xef\xbb\xbf") ? text + 3 : text;
    while (section && *(at += strspn(at, " \t\r\n"))) {
        if (strchr("#;", *at)) {
            at += strcspn(at, "\n");
        } else if (*at == '[') {
            section = take_section(&at);
        } else {
            const char *name = take_name(&at, "-"), *value = "true";
            if (*at == '=') {
                at++;
                value = take_value(&at);
            }
            if (!*name || !value) return GIT_CONFIG_MALFORMED;
            if (strlen(section) > MAX_GIT_SECTION_BYTES) return GIT_CONFIG_LONG_SECTION;
            PUSH(out, (struct git_entry){text_format("%s.%s", section, name), value});
        }
    }
    return section ? GIT_CONFIG_WHOLE : GIT_CONFIG_MALFORMED;
}

const char *git_config_get(const git_entries *entries, const char *key) {
    const char *value = NULL;
    EACH (entry, entries)
        if (text_equal(entry->key, key)) value = entry->value;
    return value;
}

const char *git_config_subsection(const char *key, const char *section, const char *name) {
    const char *first = strchr(key, '.'), *last = strrchr(key, '.');
    if (!first || first == last || text_after(key, section) != first || !text_equal(last + 1, name))
        return NULL;
    return text_slice(first + 1, (size_t)(last - first - 1));
}

/* As git's url_is_local_not_ssh: a colon before any slash makes it a URL, or scp's HOST:PATH. */
const char *git_url_path(const char *url) {
    const char *rest = text_after(url, "file://");
    if (rest) return strchr(rest, '/');
    return url[strcspn(url, ":/")] == ':' || !*url ? NULL : url;
}

static const char *quoted(const char *text) {
    return text_format(
        "\"%s\"", text_replace(text_replace(text_replace(text, "\\", "\\\\"), "\"", "\\\""), "\n", "\\n"));
}

const char *git_config_format(const struct git_entry *entry) {
    const char *first = strchrnul(entry->key, '.'), *last = strrchr(entry->key, '.');
    const char *subsection =
        last > first ? text_format(" %s", quoted(text_slice(first + 1, (size_t)(last - first - 1)))) : "";
    return text_format("[%.*s%s]\n\t%s = %s\n", (int)(first - entry->key), entry->key, subsection,
                       last ? last + 1 : "", quoted(entry->value));
}
