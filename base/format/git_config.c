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

static enum git_config_end take_piece(const char **at, const char **section, struct git_piece *out) {
    size_t blank = strspn(*at, " \t\r\n");
    *out = (struct git_piece){.entry = {"", ""}};
    if (blank || strchr("#;", **at)) {
        out->kind = blank ? GIT_PIECE_BLANK : GIT_PIECE_COMMENT;
        *at += blank ? blank : strcspn(*at, "\n");
        return GIT_CONFIG_WHOLE;
    }
    if (**at == '[') {
        out->kind = GIT_PIECE_SECTION;
        *section = take_section(at);
        return *section ? GIT_CONFIG_WHOLE : GIT_CONFIG_MALFORMED;
    }
    const char *name = take_name(at, "-"), *value = "true";
    if (**at == '=') {
        ++*at;
        value = take_value(at);
    }
    if (!*name || !value) return GIT_CONFIG_MALFORMED;
    if (strlen(*section) > MAX_GIT_SECTION_BYTES) return GIT_CONFIG_LONG_SECTION;
    *out = (struct git_piece){GIT_PIECE_SETTING, NULL, {text_format("%s.%s", *section, name), value}};
    return GIT_CONFIG_WHOLE;
}

static const char *after_byte_order_mark(const char *text) {
    return text_after(text, "\xef\xbb\xbf") ? text + 3 : text;
}

enum git_config_end git_config_parse(const char *text, git_entries *out) {
    struct git_piece piece;
    for (const char *section = "", *at = after_byte_order_mark(text); *at;) {
        enum git_config_end end = take_piece(&at, &section, &piece);
        if (end) return end;
        if (piece.kind == GIT_PIECE_SETTING) PUSH(out, piece.entry);
    }
    return GIT_CONFIG_WHOLE;
}

git_pieces git_config_pieces(const char *text) {
    git_pieces pieces = {0};
    struct git_piece piece;
    for (const char *section = "", *at = after_byte_order_mark(text);
         *at && !take_piece(&at, &section, &piece); text = at) {
        piece.text = text_slice(text, (size_t)(at - text));
        PUSH(&pieces, piece);
    }
    return pieces;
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

const char *git_config_quote(const char *text) {
    return text_format(
        "\"%s\"", text_replace(text_replace(text_replace(text, "\\", "\\\\"), "\"", "\\\""), "\n", "\\n"));
}

const char *git_config_format(const struct git_entry *entry) {
    const char *first = strchrnul(entry->key, '.'), *last = strrchr(entry->key, '.');
    const char *subsection =
        last > first ? text_format(" %s", git_config_quote(text_slice(first + 1, (size_t)(last - first - 1))))
                     : "";
    return text_format("[%.*s%s]\n\t%s = %s\n", (int)(first - entry->key), entry->key, subsection,
                       last ? last + 1 : "", git_config_quote(entry->value));
}
