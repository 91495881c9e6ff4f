#include "policy/setup/entry.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/parse/yaml_tree.h"

const char *const settings_format_tokens[] = {SETTINGS_FORMATS(AS_TOKEN) NULL};
const char *const lock_file_tokens[] = {LOCK_FILES(AS_TOKEN) NULL};

#define AS_NAME(id, name, shape) name,
#define AS_SHAPE(id, name, shape) shape,
static const char *const field_names[] = {ENTRY_FIELDS(AS_NAME) NULL};
static const enum field_shape field_shapes[] = {ENTRY_FIELDS(AS_SHAPE)};

static bool is_beneath(const char *path, const char *prefix) {
    const char *rest = text_after(path, prefix);
    return rest && *rest && *rest != '/' && !path_has_dotdot(text_format("/%s", rest));
}

/* NULL if the value is fine. */
static const char *problem_with(enum field field, const char *text) {
    if (field == FIELD_FORMAT && words_find(settings_format_tokens, text) < 0)
        return text_format("expected one of: %s", words_join(settings_format_tokens));
    if (field == FIELD_LOCK_FILE && words_find(lock_file_tokens, text) < 0)
        return text_format("expected one of: %s", words_join(lock_file_tokens));
    if (field == FIELD_TO && !is_beneath(text, "~/"))
        return "expected a path beneath the home, as in ~/.toolrc";
    if ((field == FIELD_CACHED || field == FIELD_INDEX || field == FIELD_IN_PROJECT) && !is_beneath(text, ""))
        return "expected a relative path, as in tool/config";
    bool is_path = field == FIELD_READ || field == FIELD_HIDE || field == FIELD_RECORDS_URLS ||
                   field == FIELD_PREFIXES || field == FIELD_FROM || field == FIELD_WITHHELD ||
                   field == FIELD_PACKAGES;
    return is_path && *text != '/' && !text_after(text, "~/") && !text_after(text, "${")
               ? "expected a path that starts with /, ~/ or ${NAME}"
               : NULL;
}

static bool expect(const struct node *node, enum node_kind kind, struct diagnostics *found) {
    static const char *const kinds[] = {
        [NODE_SCALAR] = "a text", [NODE_LIST] = "a list", [NODE_MAP] = "a map"};
    if (node->kind != kind)
        diagnose_error(found, &node->origin, "%s: expected %s", node_path(node), kinds[kind]);
    return node->kind == kind;
}

static void read_text(strings *out, enum field field, const struct node *node, struct diagnostics *found) {
    const char *problem = expect(node, NODE_SCALAR, found) ? problem_with(field, node->text) : NULL;
    if (problem) diagnose_error(found, &node->origin, "%s: %s", node_path(node), problem);
    if (!node->text) return;
    PUSH(out,
         field_shapes[field] == SHAPE_MAP ? text_format("%s=%s", node->key->text, node->text) : node->text);
}

static void read_member(struct toolchain_entry *entry, const struct node *member, bool is_settings,
                        struct diagnostics *found) {
    int field = words_find(field_names, member->key->text);
    if (field < 0 || (field >= FIELD_FORMAT) != is_settings) {
        const strings known = {(const char **)field_names + (is_settings ? FIELD_FORMAT : 0),
                               is_settings ? FIELD_COUNT - FIELD_FORMAT : FIELD_FORMAT, 0};
        diagnose_error(found, &member->key->origin, "unknown key \"%.80s\"; expected one of: %s%s",
                       member->key->text, strings_join(&known, ", "), is_settings ? "" : ", settings");
    } else if (field_shapes[field] == SHAPE_TEXT) {
        read_text(&entry->fields[field], (enum field)field, member, found);
    } else if (expect(member, field_shapes[field] == SHAPE_MAP ? NODE_MAP : NODE_LIST, found)) {
        EACH (item, &member->children) read_text(&entry->fields[field], (enum field)field, *item, found);
    }
}

/* An item adds to an earlier one with the same `to`. */
static struct toolchain_entry *settings_for(struct toolchain_entry *entry, const struct node *to) {
    EACH (settings, &entry->settings)
        if (to && to->text && entry_text(settings, FIELD_TO) &&
            text_equal(entry_text(settings, FIELD_TO), to->text))
            return settings;
    PUSH(&entry->settings, (struct toolchain_entry){.name = entry->name, .source = entry->source});
    return &entry->settings.items[entry->settings.count - 1];
}

static void read_settings(struct toolchain_entry *entry, const struct node *item, struct diagnostics *found) {
    if (!expect(item, NODE_MAP, found)) return;
    struct toolchain_entry *settings = settings_for(entry, node_member(item, "to"));
    EACH (member, &item->children) read_member(settings, *member, true, found);
    const char *format = entry_text(settings, FIELD_FORMAT);
    if (!format ||
        (!entry_text(settings, FIELD_TO) && !text_equal(format, settings_format_tokens[FORMAT_ENVIRONMENT])))
        diagnose_error(found, &item->origin, "%s: add \"%s\"", node_path(item), format ? "to" : "format");
}

static struct toolchain_entry *entry_for(toolchain_entries *entries, const char *path) {
    const char *file = path_name(path), *name = text_slice(file, strlen(file) - strlen(".yaml"));
    EACH (entry, entries) {
        if (!text_equal(entry->name, name)) continue;
        entry->source = text_format("%s, and %s", entry->source, path);
        return entry;
    }
    PUSH(entries, (struct toolchain_entry){.name = name, .source = path});
    return &entries->items[entries->count - 1];
}

void entries_add_file(toolchain_entries *entries, const char *path, struct diagnostics *found) {
    struct buffer content = {0};
    if (!file_read(path, MAX_POLICY_BYTES, &content)) {
        diagnose_error(found, NULL, "cannot read %s: %s", path,
                       errno == EFBIG ? "it is larger than 1 MiB; split it" : strerror(errno));
        return;
    }
    const struct node *root =
        yaml_tree_parse(buffer_text(&content), content.length, (struct origin){.source = path}, found);
    if (!root || root->kind == NODE_NULL || !expect(root, NODE_MAP, found)) return;
    struct toolchain_entry *entry = entry_for(entries, path);
    EACH (member, &root->children) {
        if (!text_equal((*member)->key->text, "settings"))
            read_member(entry, *member, false, found);
        else if (expect(*member, NODE_LIST, found))
            EACH (item, &(*member)->children) read_settings(entry, *item, found);
    }
}

void code_toolchain_entry(struct codec *codec, struct toolchain_entry *entry) {
    code_text(codec, &entry->name);
    code_text(codec, &entry->source);
    for (enum field field = 0; field < FIELD_COUNT; field++)
        CODE_EACH(codec, &entry->fields[field], code_text);
    CODE_EACH(codec, &entry->settings, code_toolchain_entry);
}
