#include "policy/tool/settings_file.h"

#include "base/format/json_write.h"
#include "base/format/toml.h"
#include "base/format/url.h"
#include "base/path.h"

#include <ctype.h>
#include <fnmatch.h>
#include <json-c/linkhash.h>

static bool is_toml(const char *name) { return text_ends_with(name, ".toml"); }
static bool is_object(struct json_object *value) { return json_object_is_type(value, json_type_object); }
static bool is_array(struct json_object *value) { return json_object_is_type(value, json_type_array); }

bool settings_file_is_known(const char *name) { return is_toml(name) || text_ends_with(name, ".json"); }

struct json_object *settings_new(void) {
    return json_keep(json_object_new_object());
}

/* What is neither a string nor an array of them keeps its spelling, as json-c lets a number do. */
static struct json_object *value_of(const struct toml_entry *entry) {
    strings quoted = {0};
    EACH (text, &entry->texts) PUSH(&quoted, toml_quoted(*text));
    if (*entry->raw == '"') return json_new_exact_text(entry->texts.items[0]);
    if (text_equal(entry->raw, text_format("[%s]", strings_join(&quoted, ", "))))
        return json_new_exact_texts(&entry->texts);
    return json_object_new_double_s(0, entry->raw);
}

static bool is_index(const char *name) { return *name == '[' && isdigit((unsigned char)name[1]); }

/* False if the entry clashes with an earlier one. */
static bool add_entry(struct json_object *parent, const struct toml_entry *entry) {
    for (size_t i = 0; i < entry->path.count; i++) {
        const char *name = entry->path.items[i];
        bool is_last = i + 1 == entry->path.count;
        if (is_index(name) ? !is_array(parent) : !is_object(parent)) return false;
        size_t index = is_index(name) ? strtoul(name + 1, NULL, 10) : 0;
        if (is_array(parent) && index > MAX_TOML_ENTRIES) return false;
        while (is_array(parent) && json_count(parent) < index) json_append(parent, json_object_new_object());
        struct json_object *child = is_array(parent) ? json_object_array_get_idx(parent, index)
                                                     : json_object_object_get(parent, name);
        if (child && is_last) return false;
        if (!child) {
            child = is_last                              ? value_of(entry)
                    : is_index(entry->path.items[i + 1]) ? json_object_new_array()
                                                         : json_object_new_object();
            is_array(parent) ? json_append(parent, child) : json_set(parent, name, child);
        }
        parent = child;
    }
    return true;
}

static struct json_object *parse_toml(const char *text, struct error *err) {
    struct json_object *tree = settings_new();
    toml_entries entries = {0};
    size_t line = 0;
    if (!toml_parse(text, &entries, &line)) {
        error_set(err, 0, "line %zu is not TOML, or is past %d values or %d levels", line, MAX_TOML_ENTRIES,
                  MAX_TOML_DEPTH);
        return NULL;
    }
    EACH (entry, &entries) {
        if (add_entry(tree, entry)) continue;
        error_set(err, 0, "%s is defined twice", strings_join(&entry->path, "."));
        return NULL;
    }
    return tree;
}

struct json_object *settings_parse(const char *name, const char *text, struct error *err) {
    if (!text[strspn(text, " \t\r\n")]) return settings_new();
    if (is_toml(name)) return parse_toml(text, err);
    struct json_object *tree = json_parse(text, strlen(text), err);
    return tree ? json_keep(tree) : NULL;
}

static const char *toml_value(struct json_object *value);

static strings toml_pairs(struct json_object *table) {
    strings pairs = {0};
    json_object_object_foreach(table, key, member) {
        bool is_bare = fnmatch("+([-_a-zA-Z0-9])", key, FNM_EXTMATCH) == 0;
        PUSH(&pairs, text_format("%s = %s", is_bare ? key : toml_quoted(key), toml_value(member)));
    }
    return pairs;
}

static const char *toml_value(struct json_object *value) {
    strings items = is_object(value) ? toml_pairs(value) : (strings){0};
    EACH_JSON (item, value) PUSH(&items, toml_value(item));
    if (is_object(value) || is_array(value))
        return text_format(is_object(value) ? "{%s}" : "[%s]", strings_join(&items, ", "));
    const char *text = json_object_get_string(value);
    return json_object_is_type(value, json_type_string) ? toml_quoted(text) : text;
}

const char *settings_format(const char *name, struct json_object *tree) {
    if (!is_toml(name)) return json_format(tree, JSON_INDENTED);
    const strings lines = toml_pairs(tree);
    return text_format("%s\n", strings_join(&lines, "\n"));
}

const char *settings_format_value(const char *name, struct json_object *value) {
    return is_toml(name) ? toml_value(value) : json_format(value, JSON_COMPACT);
}

void settings_overlay(struct json_object *into, struct json_object *from, bool appends) {
    json_object_object_foreach(from, key, value) {
        struct json_object *old = json_object_object_get(into, key);
        if (is_object(value)) {
            settings_overlay(is_object(old) ? old : json_set(into, key, json_object_new_object()), value,
                             appends);
        } else if (is_array(value)) {
            if (!appends || !is_array(old)) old = json_set(into, key, json_object_new_array());
            EACH_JSON (item, value) json_append(old, json_object_get(item));
        } else {
            json_set(into, key, json_object_get(value));
        }
    }
}

void settings_subtract(struct json_object *from, struct json_object *keys) {
    json_object_object_foreach(keys, key, value) {
        struct json_object *old = json_object_object_get(from, key);
        bool are_objects = is_object(old) && is_object(value);
        if (are_objects) settings_subtract(old, value);
        if (!are_objects || !json_object_object_length(old)) json_object_object_del(from, key);
    }
}

static bool key_matches(const char *pattern, const char *key, const char *workdir) {
    if (!text_equal(pattern, KEY_PROJECT)) return fnmatch(pattern, key, FNM_EXTMATCH) == 0;
    return *key == '/' && (path_within(workdir, key) || path_within(key, workdir));
}

unsigned settings_match(const strings *patterns, const strings *path, const char *workdir) {
    unsigned found = KEY_UNRELATED;
    EACH (pattern, patterns) {
        const strings parts = text_split(*pattern, '.');
        size_t i = 0;
        while (i < parts.count && i < path->count && key_matches(parts.items[i], path->items[i], workdir))
            i++;
        if (i == parts.count)
            found |= i == path->count ? KEY_MATCHES : KEY_WITHIN;
        else if (i == path->count)
            found |= KEY_ABOVE;
    }
    return found;
}

strings settings_path_to(const strings *path, const char *key) {
    strings longer = {0};
    EACH (part, path) PUSH(&longer, *part);
    PUSH(&longer, key);
    return longer;
}

static void select_members(struct json_object *object, const strings *path, const strings *patterns,
                           struct json_object *out) {
    json_object_object_foreach(object, key, value) {
        const strings inner = settings_path_to(path, key);
        unsigned match = settings_match(patterns, &inner, "/");
        if (value && !is_object(value)) {
            const strings with_value =
                settings_path_to(path, text_format("%s=%s", key, json_object_get_string(value)));
            match |= settings_match(patterns, &with_value, "/");
        }
        if (match & KEY_MATCHES) {
            json_set(out, key, json_object_get(value));
        } else if (match && is_object(value)) {
            struct json_object *selected = json_set(out, key, json_object_new_object());
            select_members(value, &inner, patterns, selected);
            if (!json_object_object_length(selected)) json_object_object_del(out, key);
        }
    }
}

struct json_object *settings_select(struct json_object *tree, const strings *patterns) {
    struct json_object *selected = settings_new();
    select_members(tree, &(strings){0}, patterns, selected);
    return selected;
}

/* Beyond the names that text_may_hold_token knows: `API_KEY=x`, `X-Api-Key: x`, `--api-key x`, `--user a:b`.
 */
static bool assigns_a_secret(const char *text) {
    static const char *const names[] = {"key",  "pass",       "pwd",         "pat",
                                        "auth", "credential", "credentials", "cookie"};
    for (const char *word = text, *end = NULL; *word; word = *end ? end + 1 : end) {
        for (end = word; isalnum((unsigned char)*end);) end++;
        size_t length = (size_t)(end - word), gap = strspn(end, "=: \"'");
        bool is_option = word > text && word[-1] == '-';
        if (!gap || strchr("$`-", end[gap]) || !(is_option || strchr("=:", *end))) continue;
        if (is_option && (text_after(word, "u ") || text_after(word, "user")) &&
            memchr(end + gap, ':', strcspn(end + gap, " $")))
            return true;
        for (size_t i = 0; i < COUNT(names); i++)
            if (length == strlen(names[i]) && strncasecmp(word, names[i], length) == 0) return true;
    }
    return false;
}

bool settings_may_hold_secret(const char *text) {
    const char *stripped = url_without_secrets(text);
    return !stripped || !text_equal(stripped, text) || text_may_hold_token(text) || assigns_a_secret(text);
}

bool settings_is_reference(const char *text) {
    return fnmatch("?(Bearer |Basic |token )$@(+([A-Z0-9_])|{+([A-Za-z0-9_])})", text, FNM_EXTMATCH) == 0;
}
