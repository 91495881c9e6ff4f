#include "runner/run/tool/stored_login.h"

#include "base/format/url.h"
#include "base/path.h"
#include "policy/tool/settings_file.h"
#include "runner/run/tool/login.h"

#include <errno.h>

static const char *text_in(struct json_object *file, struct json_object *keys, const char *key) {
    const char *text = key ? json_text_at(file, key) : NULL;
    if (key && !text) text = json_text_at(keys, key);
    return text && *text ? text : NULL;
}

static bool holds_unknown_token(const struct tool_places *places, const char *name,
                                struct json_object *file) {
    struct buffer content = {0};
    if (!file)
        return job_dir_read(&places->login, name, &content) && text_may_hold_token(buffer_text(&content));
    EACH (key, &places->tool->login.oauth->unrelated_keys) json_object_object_del(file, *key);
    return text_may_hold_token(settings_format(name, file));
}

struct login_tokens stored_login_read(const struct tool_places *places) {
    const struct tool_login *login = &places->tool->login;
    const char *name = path_name(login->files.items[0]);
    struct json_object *file = job_dir_read_settings(&places->login, name),
                       *keys = login->keys_file
                                   ? job_dir_read_settings(&places->top, login_keys_name(places->tool))
                                   : NULL;
    struct login_tokens stored = {0};
    bool is_known = false;
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        const char *value = text_in(file, keys, login->oauth->stored[kind]);
        stored.is_unbrokered |= value && !token_is_valid(value);
        stored.values[kind] = token_is_valid(value) ? value : NULL;
        is_known |= value != NULL;
    }
    stored.account =
        login_account(text_in(file, keys, login->oauth->stored_account), stored.values[TOKEN_ID]);
    stored.is_unbrokered |= !is_known && holds_unknown_token(places, name, file);
    return stored;
}

static bool hide_in(const struct tool_places *places, const struct login_tokens *tokens,
                    const struct job_dir *dir, const char *pattern, struct error *err) {
    const strings names = job_dir_glob(dir, pattern);
    EACH (name, &names) {
        ARENA_SCOPE;
        struct buffer content = {0};
        if (!job_dir_read(dir, *name, &content) || strlen(buffer_text(&content)) != content.length) continue;
        const char *hidden = login_hide_tokens(&places->spec->network.login, tokens, buffer_text(&content));
        if (!text_equal(hidden, buffer_text(&content)) && !job_dir_write_text(dir, *name, hidden))
            return error_set(err, errno, "take the tokens out of %s/%s", dir->path, *name);
    }
    return true;
}

bool stored_login_hide(const struct tool_places *places, const struct login_tokens *tokens,
                       bool in_every_project, struct error *err) {
    const struct tool *tool = places->tool;
    const char *project = in_every_project ? "*" : path_name(places->project.path);
    strings paths = {0}, patterns = {0};
    if (!tokens->id) return true;
    EACH (path, &tool->login.files) PUSH(&paths, *path);
    EACH (path, &tool->login.oauth->copies) PUSH(&paths, *path);
    if (tool->login.keys_file) PUSH(&paths, tool->login.keys_file);
    EACH (path, &paths) PUSH(&patterns, text_format("%s/%s", project, tool_state_name(tool, *path)));
    if (tool->login.keys_file) PUSH(&patterns, login_keys_name(tool));
    /* Last, since of two versions of a shared file the later one counts. */
    PUSH(&patterns, TOOL_LOGIN_NAME "/*");
    PUSH(&patterns, TOOL_LOGIN_NAME "/.*");
    EACH (pattern, &patterns)
        if (!hide_in(places, tokens, &places->top, *pattern, err)) return false;
    return true;
}
