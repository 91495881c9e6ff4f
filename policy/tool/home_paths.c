#include "policy/tool/home_paths.h"

#include "base/path.h"
#include "policy/host/system_directories.h"
#include "policy/tool/managed.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <json-c/linkhash.h>

#define QUOTED_HOME "\"$HOME\"/"
#define WORD_ENDS " \t\n\"';|&<>()"

/* Puts in `out` the rules that are about the home, with its full path. False if there are none. */
static bool spell_out_home(struct json_object *selected, const char *opening, struct json_object *out) {
    json_object_object_foreach(selected, key, value) {
        struct json_object *kept = json_keep(json_object_new_array());
        EACH_JSON (item, value) {
            const char *rule = item ? json_object_get_string(item) : "";
            if (strstr(rule, "(~/"))
                json_append(kept, json_new_exact_text(text_replace(rule, "(~/", opening)));
        }
        bool is_object = json_object_is_type(value, json_type_object);
        if (is_object) kept = settings_new();
        if (is_object ? spell_out_home(value, opening, kept) : json_count(kept) > 0)
            json_set(out, key, json_object_get(kept));
    }
    return json_object_object_length(out) > 0;
}

static void repeat_rules(const struct sources *sources, const struct tool_settings *stated,
                         struct json_object *from, struct user_settings *settings) {
    const char *opening = text_format("(/%s/", sources->host_env->real_home);
    struct json_object *repeated = settings_new();
    if (from && spell_out_home(settings_select(from, &stated->rule_keys), opening, repeated))
        settings_overlay(user_settings_of(settings, stated->files.items[0]), repeated, true);
}

void home_paths_repeat_rules(const struct sources *sources, struct user_settings *settings) {
    struct error err;
    EACH (stated, &sources->tool->settings) {
        if (!stated->rule_keys.count || !stated->files.count || !sources->host_env->real_home) continue;
        EACH (file, &settings->files)
            if (text_equal(file->path, stated->files.items[0]))
                repeat_rules(sources, stated, file->tree, settings);
        const strings managed = managed_paths(sources->tool);
        EACH (path, &managed) {
            const char *text =
                settings_file_is_known(*path) ? sources_text(AT_FDCWD, resolve_path(*path).path, &err) : NULL;
            if (text) repeat_rules(sources, stated, settings_parse(*path, text, &err), settings);
        }
    }
}

struct commands {
    const struct sources *sources;
    const strings *keys;
    strings missing;
};

/* The path on the host that a word of a command names, or NULL. */
static const char *path_of(const struct sources *sources, const char *word) {
    static const char *const homes[] = {"~/", "$HOME/", "${HOME}/", QUOTED_HOME};
    for (size_t i = 0; i < COUNT(homes); i++)
        if (text_after(word, homes[i]))
            return path_join(sources->host_env->real_home, word + strlen(homes[i]));
    return *word == '/' ? word : NULL;
}

/* What follows the tool's first directory in the path of a file that is copied, or NULL. */
static const char *copied_part(const struct sources *sources, const char *path) {
    const char *first = sources->tool->state.items[0], *part = text_after(path, sources_path(sources, first));
    if (!part || *part != '/') return NULL;
    const char *name = text_format("/%s%s", tool_state_name(sources->tool, first), part);
    EACH (copied, &sources->spec->files.tool_copies.read_only)
        if (path_within(name, text_format("/%s", *copied))) return part;
    return NULL;
}

/* `quote` is the quotation mark that is open, or 0. */
static const char *led_word(struct commands *commands, const char *word, char quote, bool has_shell) {
    const struct sources *sources = commands->sources;
    const char *path = path_of(sources, word), *part = path ? copied_part(sources, path) : NULL;
    if (part && has_shell && sources->tool->state_env && (*word != '~' || !quote)) {
        const char *edge = quote == '\'' ? "'" : "", *inner = quote == '"' ? "" : "\"";
        return text_format("%s%s$%s%s%s%s", edge, inner, sources->tool->state_env, inner, edge, part);
    }
    const struct resolved_path found = path ? resolve_path(path) : (struct resolved_path){0};
    bool is_baseline = found.mode && (path_is_system(found.path) || path_within(found.path, "/etc"));
    if (S_ISREG(found.mode) && !is_baseline && spec_access(&sources->spec->files, found.path) < ACCESS_READ &&
        !sources_is_credential(sources, found.path))
        PUSH(&commands->missing, text_format("--read %s", text_for_shell(found.path)));
    return word;
}

static const char *led_command(struct commands *commands, const char *command, bool has_shell) {
    struct buffer out = {0};
    char quote = 0;
    for (const char *at = command; *at;) {
        size_t length = !quote && text_after(at, QUOTED_HOME) ? strlen(QUOTED_HOME) : 0;
        length += strcspn(at + length, WORD_ENDS);
        if (length) {
            buffer_printf(&out, "%s", led_word(commands, text_slice(at, length), quote, has_shell));
            at += length;
            continue;
        }
        bool is_escaped = at > command && at[-1] == '\\' && quote != '\'';
        if (!is_escaped && strchr("\"'", *at) && (!quote || quote == *at)) quote = (char)(quote ? 0 : *at);
        buffer_add(&out, at++, 1);
    }
    return buffer_text(&out);
}

static void lead_within(struct commands *commands, const strings *path, struct json_object *tree) {
    EACH_JSON (item, tree) {
        const strings inner = settings_path_to(path, text_format("%zu", item_index));
        lead_within(commands, &inner, item);
    }
    if (!json_object_is_type(tree, json_type_object)) return;
    json_object_object_foreach(tree, key, value) {
        const strings inner = settings_path_to(path, key);
        unsigned match = settings_match(commands->keys, &inner, "/");
        if (match & KEY_ABOVE) lead_within(commands, &inner, value);
        if (!(match & KEY_MATCHES) || !json_object_is_type(value, json_type_string)) continue;
        struct json_object *arguments = json_object_object_get(tree, "args");
        json_object_set_string(value, led_command(commands, json_object_get_string(value), !arguments));
        EACH_JSON (word, arguments)
            if (word) led_word(commands, json_object_get_string(word), 0, false);
    }
}

void home_paths_lead_commands(const struct sources *sources, struct user_settings *settings) {
    struct commands commands = {.sources = sources};
    EACH (stated, &sources->tool->settings) {
        commands.keys = &stated->command_keys;
        EACH (file, &settings->files)
            EACH (pattern, &stated->files)
                if (fnmatch(*pattern, file->path, FNM_PATHNAME) == 0)
                    lead_within(&commands, &(strings){0}, file->tree);
    }
    strings_sort_unique(&commands.missing);
    if (commands.missing.count)
        sources_warn(sources,
                     "%s's hooks name files that are not granted, and it goes on when a hook fails; add %s",
                     sources->tool->name, strings_join(&commands.missing, " "));
}
