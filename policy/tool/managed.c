#include "policy/tool/managed.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/rules.h"
#include "policy/tool/settings_file.h"

#include <fcntl.h>
#include <json-c/linkhash.h>

static void add_tree(const char *path, unsigned levels, strings *paths) {
    strings names = {0};
    if (access(path, R_OK) < 0) return;
    PUSH(paths, path);
    if (!levels || !directory_names(path, MAX_LIST_ENTRIES, &names)) return;
    EACH (name, &names) add_tree(path_join(path, *name), levels - 1, paths);
}

strings managed_paths(const struct tool *tool) {
    strings paths = {0};
    EACH (path, &tool->managed) add_tree(*path, 2, &paths);
    return paths;
}

static bool holds_secret(const char *key, struct json_object *value) {
    strings words = {0};
    EACH_JSON (item, value) PUSH(&words, item ? json_object_get_string(item) : "");
    if (words.count) return settings_may_hold_secret(strings_join(&words, " "));
    const char *text = value ? json_object_get_string(value) : "";
    return *text && !settings_is_reference(text) && settings_may_hold_secret(text_format("%s=%s", key, text));
}

/* The first key that may hold one, or NULL. */
static const char *find_secret(const struct tool *tool, const strings *path, struct json_object *object) {
    json_object_object_foreach(object, key, value) {
        const strings inner = settings_path_to(path, key);
        const char *found = NULL;
        if (json_object_is_type(value, json_type_object))
            found = find_secret(tool, &inner, value);
        else if (settings_match(&tool->managed_secret_keys, &inner, "/") & (KEY_MATCHES | KEY_WITHIN) &&
                 holds_secret(key, value))
            found = strings_join(&inner, ".");
        if (found) return found;
    }
    return NULL;
}

static bool is_named(const struct file_spec *files, const char *real) {
    EACH (grant, &files->read)
        if (!grant->implicit && path_within(real, grant->text)) return true;
    return false;
}

static void check_secrets(const struct sources *sources, const char *path, const char *real) {
    struct error err;
    const char *text = sources_text(AT_FDCWD, real, &err);
    struct json_object *tree = text ? settings_parse(path, text, &err) : NULL;
    const char *key = tree ? find_secret(sources->tool, &(strings){0}, tree) : NULL;
    if (tree && !key) return;
    diagnose_error(sources->found, NULL, "%s has to read %s, %s; to let the job see the file, add --read %s",
                   sources->tool->name, path,
                   key ? text_format("whose %s may hold a secret", key)
                       : text_format("which cannot be checked for secrets: %s", err.text),
                   text_for_shell(real));
}

void managed_check(const struct sources *sources) {
    const struct file_spec *files = &sources->spec->files;
    const strings paths = managed_paths(sources->tool);
    EACH (path, &paths) {
        const struct resolved_path resolved = resolve_path(*path);
        if (spec_access(files, resolved.path) < ACCESS_READ) {
            diagnose_error(sources->found, NULL,
                           "%s would run without the administrator's settings in %s; add --read %s, and deny "
                           "no part of it",
                           sources->tool->name, *path, text_for_shell(resolved.path));
            return;
        }
        if (S_ISREG(resolved.mode) && settings_file_is_known(*path) && !is_named(files, resolved.path))
            check_secrets(sources, *path, resolved.path);
    }
}
