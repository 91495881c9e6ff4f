#include "policy/tool/user_settings.h"

#include "base/format/url.h"
#include "base/path.h"

#include <fcntl.h>
#include <json-c/linkhash.h>

struct filter {
    const struct tool_settings *stated;
    const char *workdir;
    strings unknown, secret; /* the keys that were dropped */
    bool names_endpoint;
    const char *lost_endpoint;
};

enum verdict { KEEP, DROP, DROP_WHOLE };

static enum verdict copy_value(struct filter *filter, const strings *path, struct json_object *value,
                               struct json_object **out);

static bool covers(const struct filter *filter, const strings *patterns, const strings *path) {
    return settings_match(patterns, path, filter->workdir) & (KEY_MATCHES | KEY_WITHIN);
}

/* An option and its value are separate elements. */
static bool arguments_hold_secret(struct json_object *array) {
    strings words = {0};
    EACH_JSON (item, array)
        if (json_object_is_type(item, json_type_string)) PUSH(&words, json_object_get_string(item));
    return settings_may_hold_secret(strings_join(&words, " "));
}

static enum verdict copy_array(struct filter *filter, const strings *path, struct json_object *array,
                               struct json_object *copy) {
    EACH_JSON (item, array) {
        const strings inner = settings_path_to(path, text_format("%zu", item_index));
        struct json_object *kept = NULL;
        enum verdict verdict = copy_value(filter, &inner, item, &kept);
        if (verdict == DROP_WHOLE) return verdict;
        if (verdict == KEEP) json_append(copy, json_object_get(kept));
    }
    bool is_in_whole = settings_match(&filter->stated->whole, path, filter->workdir) & KEY_WITHIN;
    return is_in_whole && arguments_hold_secret(copy) ? DROP_WHOLE : KEEP;
}

static enum verdict copy_object(struct filter *filter, const strings *path, struct json_object *object,
                                struct json_object *copy) {
    json_object_object_foreach(object, key, member) {
        const strings inner = settings_path_to(path, key);
        struct json_object *kept = NULL;
        enum verdict verdict = copy_value(filter, &inner, member, &kept);
        if (verdict == DROP_WHOLE) return verdict;
        if (verdict == KEEP) json_set(copy, key, json_object_get(kept));
    }
    return json_object_object_length(copy) ? KEEP : DROP;
}

static enum verdict copy_scalar(struct filter *filter, const strings *path, struct json_object *value,
                                struct json_object **out) {
    const char *text = value ? json_object_get_string(value) : "";
    bool is_endpoint = covers(filter, &filter->stated->endpoint_keys, path);
    filter->names_endpoint |= is_endpoint;
    *out = value;
    if (!is_endpoint && !covers(filter, &filter->stated->keys, path)) {
        if (covers(filter, &filter->stated->reference_keys, path) && settings_is_reference(text)) return KEEP;
        PUSH(&filter->secret, strings_join(path, "."));
        return DROP;
    }
    if (json_object_is_type(value, json_type_int) || !settings_may_hold_secret(text)) return KEEP;
    const char *stripped = json_object_is_type(value, json_type_string) ? url_without_secrets(text) : NULL;
    if (is_endpoint && (!stripped || settings_may_hold_secret(stripped)))
        filter->lost_endpoint = strings_join(path, ".");
    if (!stripped || settings_may_hold_secret(stripped)) return DROP_WHOLE;
    PUSH(&filter->secret, text_format("the login in %s", strings_join(path, ".")));
    *out = json_keep(json_new_exact_text(stripped));
    return KEEP;
}

static enum verdict drop_unknown(struct filter *filter, const strings *path, struct json_object *value) {
    bool is_empty = !value || (json_object_is_type(value, json_type_array) && !json_count(value)) ||
                    (json_object_is_type(value, json_type_object) && !json_object_object_length(value));
    if (!is_empty && !(settings_match(&filter->stated->ignored, path, filter->workdir) & KEY_MATCHES))
        PUSH(&filter->unknown, strings_join(path, "."));
    return DROP;
}

static enum verdict copy_value(struct filter *filter, const strings *path, struct json_object *value,
                               struct json_object **out) {
    const struct tool_settings *stated = filter->stated;
    const strings *lists[] = {&stated->keys, &stated->exact_keys, &stated->reference_keys,
                              &stated->endpoint_keys};
    bool is_array = json_object_is_type(value, json_type_array),
         is_object = json_object_is_type(value, json_type_object);
    unsigned match = KEY_UNRELATED;
    *out = value;
    if (covers(filter, &stated->exact_keys, path)) return KEEP;
    for (size_t i = 0; i < COUNT(lists); i++) match |= settings_match(lists[i], path, filter->workdir);
    if (!match || (match == KEY_ABOVE && !is_array && !is_object)) return drop_unknown(filter, path, value);
    if (is_array || is_object) *out = is_array ? json_keep(json_object_new_array()) : settings_new();
    enum verdict verdict = is_array    ? copy_array(filter, path, value, *out)
                           : is_object ? copy_object(filter, path, value, *out)
                                       : copy_scalar(filter, path, value, out);
    if (verdict != DROP_WHOLE || settings_match(&stated->whole, path, filter->workdir) & KEY_WITHIN)
        return verdict;
    PUSH(&filter->secret, strings_join(path, "."));
    return DROP;
}

static void report(const struct sources *sources, const char *source, const struct filter *filter) {
    strings parts = {0};
    if (filter->secret.count)
        PUSH(&parts, text_format("%s, which may hold a secret", strings_join(&filter->secret, ", ")));
    if (filter->unknown.count)
        PUSH(&parts,
             text_format("%s, which its profile does not copy", strings_join(&filter->unknown, ", ")));
    if (parts.count)
        sources_warn(sources, "%s runs without these settings of %s: %s", sources->tool->name, source,
                     strings_join(&parts, "; "));
    if (filter->lost_endpoint)
        diagnose_error(
            sources->found, NULL,
            "%s of %s may hold a secret, and without it %s would go to its usual host; take the secret out, "
            "and pass it with --credential NAME@HOST",
            filter->lost_endpoint, source, sources->tool->name);
}

static void warn_of_keys(const struct sources *sources, const struct node *warnings, const char *source,
                         struct json_object *copy) {
    EACH (pair, &warnings->children) {
        strings pattern = {0};
        PUSH(&pattern, (*pair)->key->text);
        if (json_object_object_length(settings_select(copy, &pattern)))
            sources_warn(sources, "%s: %s", source, (*pair)->text);
    }
}

static void read_file(const struct sources *sources, const struct tool_settings *stated, const char *path,
                      struct user_settings *out) {
    const char *source = stated->from && !sources_moved_to(sources, path)
                             ? path_join(sources->host_env->real_home, stated->from)
                             : sources_path(sources, path);
    struct filter filter = {.stated = stated, .workdir = sources->host_env->workdir.path};
    struct resolved_path resolved;
    struct error err;
    if (!sources_resolve(sources, source, &resolved)) return;
    const char *text = sources_text(AT_FDCWD, resolved.path, &err);
    struct json_object *tree = text ? settings_parse(path, text, &err) : NULL, *copy = settings_new();
    if (!tree) {
        diagnose_error(sources->found, NULL,
                       "cannot copy %s's settings from %s: %s; correct it, or to do without, add --deny %s",
                       sources->tool->name, source, err.text, text_for_shell(source));
        return;
    }
    if (copy_object(&filter, &(strings){0}, tree, copy) == KEEP)
        settings_overlay(user_settings_of(out, path), copy, false);
    out->names_endpoint |= filter.names_endpoint;
    report(sources, source, &filter);
    if (stated->warnings) warn_of_keys(sources, stated->warnings, source, copy);
}

void user_settings_read(const struct sources *sources, struct user_settings *out) {
    EACH (stated, &sources->tool->settings)
        EACH (pattern, &stated->files) {
            const strings paths = sources_expand(sources, *pattern);
            EACH (path, &paths) read_file(sources, stated, *path, out);
        }
}

struct json_object *user_settings_of(struct user_settings *settings, const char *path) {
    EACH (file, &settings->files)
        if (text_equal(file->path, path)) return file->tree;
    struct json_object *tree = settings_new();
    PUSH(&settings->files, (struct settings_file){path, tree});
    return tree;
}
