#include "policy/setup/settings.h"

#include "base/fd.h"
#include "base/format/pem.h"
#include "base/format/url.h"
#include "base/path.h"
#include "policy/host/system_directories.h"
#include "policy/rules.h"
#include "policy/setup/git_values.h"
#include "policy/setup/settings_file.h"

#include <ctype.h>
#include <fnmatch.h>

enum { MAX_GIT_VARIABLES = 256 };

struct copier {
    struct search *search;
    const struct toolchain_entry *settings;
    enum settings_format format;
    const char *source; /* the file that is being read, or "the environment" */
    bool is_trusted;    /* no job could have written it, so the paths that it names can be granted */
};

/* Tools spell one key with dots, dashes or underscores, in a file or in a variable. */
static char plain(char letter) {
    return (char)(letter == '.' || letter == '-' ? '_' : tolower((unsigned char)letter));
}

/* `*` stands for anything. */
static bool key_matches(const char *pattern, const char *key) {
    const char *star = NULL, *resume = NULL;
    while (*key) {
        if (*pattern == '*') {
            star = ++pattern;
            resume = key;
        } else if (plain(*pattern) == plain(*key)) {
            pattern++, key++;
        } else if (star) {
            pattern = star;
            key = ++resume;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

/* The list with the longest pattern that matches, or FIELD_COUNT. A final `*` brings no key along that has a
 * secret's name, except an alias. */
static enum field list_of(const struct toolchain_entry *settings, const char *key) {
    enum field best = FIELD_COUNT, if_secret = FIELD_COUNT;
    const char *longest = "";
    for (enum field field = FIELD_KEYS; field <= FIELD_IGNORE; field++)
        EACH (pattern, &settings->fields[field]) {
            if (!key_matches(*pattern, key)) continue;
            if (field == FIELD_IGNORE) if_secret = field;
            if (strlen(*pattern) < strlen(longest)) continue;
            best = field;
            longest = *pattern;
        }
    bool is_open = text_ends_with(longest, "*") && !text_after(longest, "alias.");
    return is_open && is_name_of_secret(key) ? if_secret : best;
}

static bool holds_only_certificates(const char *path, unsigned depth) {
    strings names = {0};
    if (depth || !directory_names(path, MAX_CERTIFICATE_FILES, &names)) {
        const char *text = file_text(path, MAX_PEM_BYTES);
        return text && !strstr(text, "PRIVATE KEY-----") &&
               (strstr(text, "CERTIFICATE-----") || strstr(text, "X509 CRL-----"));
    }
    EACH (name, &names) {
        const char *file = path_join(path, *name);
        if (!path_is_system(resolve_path(file).path) && !holds_only_certificates(file, 1)) return false;
    }
    return true;
}

/* A directory on a search path is often the top of another project. No import needs these. */
static void hide_private_files(struct search *search, const char *directory) {
    static const char *const patterns[] = {".git", ".env", ".env.*", ".envrc", ".netrc", ".npmrc", ".pypirc"};
    strings names = {0};
    if (path_within(directory, host_env_project(search->host_env)) ||
        !directory_names(directory, SIZE_MAX, &names))
        return;
    bool is_project = false;
    EACH (name, &names)
        for (size_t i = 0; i < COUNT(patterns); i++) {
            if (fnmatch(patterns[i], *name, 0) != 0) continue;
            search_add(search, SETUP_HIDE, path_join(directory, *name), NULL);
            is_project = true;
        }
    /* The host may make one of the others during the run. */
    for (size_t i = 0; is_project && i < COUNT(patterns); i++)
        if (!strings_contain(&names, patterns[i]))
            search_add(search, SETUP_HIDE, path_join(directory, patterns[i]), NULL);
}

/* Returns NULL, or why the setting is dropped. A path that is absent is absent outside too. */
static const char *grant_named_path(const struct copier *copier, enum field list, const char *value) {
    const char *written = text_after(value, "file://") ? value + strlen("file://") : value;
    /* In a class path, that stands for the directory's archives. */
    if (text_ends_with(written, "/*")) written = text_slice(written, strlen(written) - 1);
    const char *path = *written == '/' || text_after(written, "~/")
                           ? host_env_path(copier->search->host_env, "/", written)
                           : NULL;
    const struct resolved_path resolved = path ? resolve_path(path) : (struct resolved_path){0};
    if (!resolved.mode || path_is_system(resolved.path) || search_is_writable(copier->search, &resolved))
        return NULL;
    bool is_systems =
        path_within(resolved.path, "/etc/ssl/certs") || path_within(resolved.path, "/etc/pki/ca-trust");
    if (list == FIELD_CERTIFICATES && !is_systems && !holds_only_certificates(resolved.path, 0))
        return "it names something other than PEM certificates alone";
    if (list != FIELD_CERTIFICATES && !copier->is_trusted) return "a job could have chosen that path";
    if (is_systems) return NULL;
    if (!search_grant(copier->search, path)) return "it names a directory that holds much else";
    if (copier->format == FORMAT_ENVIRONMENT && list == FIELD_PATHS)
        hide_private_files(copier->search, resolved.path);
    return NULL;
}

static const char *grant_named_paths(const struct copier *copier, enum field list, const strings *values) {
    EACH (value, values) {
        bool is_one = !strchr(*value, '\n') && (!strchr(*value, ':') || strstr(*value, "://"));
        const strings paths = text_split(*value, is_one || strchr(*value, '\n') ? '\n' : ':');
        EACH (path, &paths) {
            const char *problem = grant_named_path(copier, list, text_trim(*path));
            if (problem) return problem;
        }
    }
    return NULL;
}

/* NULL if it may hold a secret. A URL's host, and a path, often look random. */
static const char *without_secrets(const char *raw, const strings *texts) {
    EACH (text, texts) {
        const strings words = text_split(text_replace(*text, "\n", " "), ' ');
        strings others = {0};
        EACH (word, &words)
            if (!strstr(*word, "://") && **word != '/') PUSH(&others, *word);
        if (text_may_hold_token(strings_join(&others, " "))) return NULL;
    }
    return url_without_secrets(raw);
}

/* As in `_authToken=${NPM_TOKEN}`, which holds no secret itself, and works with a brokered one. */
static bool names_a_passed_variable(const struct copier *copier, const struct toml_entry *value) {
    const char *name = value->texts.count == 1 ? text_after(value->texts.items[0], "${") : NULL;
    if (!name || !text_ends_with(name, "}")) return false;
    name = text_after(name, "env.") ? name + strlen("env.") : name;
    return strings_contain(&copier->search->request->passed, text_slice(name, strlen(name) - 1));
}

static const char *key_of(const struct toml_entry *value) {
    strings names = {0};
    EACH (name, &value->path)
        if (**name != '[') PUSH(&names, *name);
    return strings_join(&names, ".");
}

static const char *override_of(const struct copier *copier, const char *key) {
    EACH (pair, &copier->settings->fields[FIELD_TRUST]) {
        const char *equals = strchr(*pair, '=');
        if (key_matches(text_slice(*pair, (size_t)(equals - *pair)), key)) return equals + 1;
    }
    return NULL;
}

/* Relative paths start at `base`. `variable` is the one that holds the value, or NULL. A value such as
 * conda's `ssl_verify: true` names no authority. */
static void note_authorities(const struct copier *copier, const char *key, const struct toml_entry *value,
                             const char *base, const char *variable) {
    const char *override = override_of(copier, key);
    if (!override && list_of(copier->settings, key) != FIELD_CERTIFICATES) return;
    EACH (text, &value->texts) {
        bool is_inline = strstr(*text, "-----BEGIN CERTIFICATE-----");
        const char *path = is_inline || !**text ? NULL : host_env_path(copier->search->host_env, base, *text);
        mode_t mode = path ? resolve_path(path).mode : 0;
        if (!is_inline && !mode) continue;
        PUSH(&copier->search->out->authorities,
             (struct named_authority){text_format("%s from %s", key_of(value), copier->source),
                                      is_inline ? *text : path,
                                      variable && S_ISREG(mode) ? variable : override, !copier->is_trusted});
    }
}

/* Cleans the key and the value. `key` is the name by which it is listed. */
static bool admit(const struct copier *copier, const char *key, struct toml_entry *value) {
    enum field list = list_of(copier->settings, key);
    const char *problem = list == FIELD_COUNT ? "it is not a known key" : NULL, *raw = value->raw;
    bool has_url = strstr(raw, "://");
    strings path = {0};
    EACH (name, &value->path) {
        /* npm leaves the scheme out of the URL in a key. */
        size_t added = text_after(*name, "//") ? strlen("https:") : 0;
        const char *clean = url_without_secrets(added ? text_format("https:%s", *name) : *name);
        if (!clean) problem = "its URL may hold a token";
        PUSH(&path,
             clean ? clean + added : text_format("%.*s...", (int)(strstr(*name, "//") - *name), *name));
    }
    value->path = path;
    if (!problem && list == FIELD_IGNORE && names_a_passed_variable(copier, value)) return true;
    if (!problem) raw = list == FIELD_VERBATIM ? url_without_login(raw) : without_secrets(raw, &value->texts);
    if (!raw) problem = "it may hold a token";
    if (!problem && (list == FIELD_PATHS || list == FIELD_CERTIFICATES))
        problem = grant_named_paths(copier, list, &value->texts);
    if (problem || list == FIELD_IGNORE)
        search_add(copier->search, list == FIELD_IGNORE ? SETUP_IGNORED : SETUP_DROPPED, key_of(value),
                   list == FIELD_IGNORE ? copier->source : text_format("%s: %s", copier->source, problem));
    copier->search->saw_secret_url |= has_url && (!raw || !text_equal(raw, value->raw));
    value->raw = raw;
    return !problem && list != FIELD_IGNORE;
}

static void copy_variables(struct copier *copier, const char *prefix) {
    const struct search *search = copier->search;
    copier->source = "the environment";
    copier->is_trusted = true;
    for (char *const *entry = search->host_env->environment; entry && *entry; entry++) {
        if (strncasecmp(*entry, prefix, strlen(prefix)) != 0 || !strchr(*entry, '=')) continue;
        const char *name = text_slice(*entry, strcspn(*entry, "=")), *key = name + strlen(prefix);
        struct toml_entry value = {.raw = *entry + strlen(name) + 1};
        if (strings_contain(&search->request->passed, name)) continue;
        /* Pip's keys have a section, and its variables have none. */
        if (list_of(copier->settings, key) == FIELD_COUNT && *prefix) key = text_format(".%s", key);
        if (list_of(copier->settings, key) == FIELD_COUNT && !*prefix) continue;
        PUSH(&value.path, name);
        PUSH(&value.texts, value.raw);
        if (!admit(copier, key, &value)) continue;
        search_add(copier->search, SETUP_VARIABLE, name, value.raw);
        note_authorities(copier, key, &value, search->host_env->workdir.path, name);
    }
}

/* They stay variables, since those override a repository's own config. */
static void copy_git_variables(struct copier *copier) {
    struct search *search = copier->search;
    const char *stated = host_env_getenv(search->host_env, "GIT_CONFIG_COUNT");
    if (!stated || strings_contain(&search->request->passed, "GIT_CONFIG_COUNT")) return;
    unsigned long count = strtoul(stated, NULL, 10), kept = 0;
    copier->source = "the environment";
    copier->is_trusted = true;
    if (count > MAX_GIT_VARIABLES) {
        search_add(search, SETUP_DROPPED, "GIT_CONFIG_COUNT",
                   text_format("%s: it is more than %d", copier->source, MAX_GIT_VARIABLES));
        return;
    }
    for (unsigned long i = 0; i < count; i++) {
        const char *key = host_env_getenv(search->host_env, text_format("GIT_CONFIG_KEY_%lu", i)),
                   *raw = host_env_getenv(search->host_env, text_format("GIT_CONFIG_VALUE_%lu", i));
        if (!key) continue;
        struct toml_entry value = {.raw = raw ? raw : ""};
        PUSH(&value.path, key);
        PUSH(&value.texts, value.raw);
        if (!admit(copier, key, &value)) continue;
        search_add(search, SETUP_VARIABLE, text_format("GIT_CONFIG_KEY_%lu", kept),
                   strings_join(&value.path, ""));
        search_add(search, SETUP_VARIABLE, text_format("GIT_CONFIG_VALUE_%lu", kept++), value.raw);
    }
    if (kept) search_add(search, SETUP_VARIABLE, "GIT_CONFIG_COUNT", text_format("%lu", kept));
}

static void read_file(struct copier *copier, const char *path, toml_entries *kept) {
    const struct resolved_path resolved = resolve_path(path);
    copier->source = path;
    copier->is_trusted = !search_is_writable(copier->search, &resolved);
    /* The warning about unknown keys would quote the lines of whatever file it leads to. */
    if (!copier->is_trusted && !rules_holding(copier->search->request->writable, resolved.path)) {
        search_add(copier->search, SETUP_DROPPED, "every setting",
                   text_format("%s: a job could have made a symlink on the way to it", path));
        return;
    }
    struct buffer content = {0};
    size_t first = kept->count, count = first;
    bool is_whole = file_read(path, MAX_SETTINGS_BYTES, &content);
    if (!is_whole && errno != EFBIG) return;
    const char *text = text_from_utf8(buffer_text(&content), content.length);
    const char *problem = !is_whole ? "it is larger than 1 MiB; shorten it"
                          : text    ? settings_file_parse(copier->format, text, kept)
                                    : NOT_UTF8;
    if (problem)
        search_add(copier->search, SETUP_DROPPED, "every setting", text_format("%s: %s", path, problem));
    bool holds_secret = false;
    for (size_t i = first; !problem && i < kept->count; i++) {
        struct toml_entry *value = &kept->items[i];
        const char *key = key_of(value), *raw = value->raw;
        bool is_kept = admit(copier, key, value);
        holds_secret |= (!is_kept && is_name_of_secret(key)) || !value->raw || !text_equal(value->raw, raw);
        if (is_kept) note_authorities(copier, key, value, copier->search->host_env->workdir.path, NULL);
        if (is_kept) kept->items[count++] = *value;
    }
    kept->count = count;
    /* A grant may show a file such as /usr/local/etc/npmrc. The tool finds its other settings in the copy. */
    const char *home = copier->search->host_env->real_home;
    if (holds_secret && copier->is_trusted && !(home && path_within(resolved.path, home)))
        search_add(copier->search, SETUP_HIDE, path, NULL);
}

/* Git's files have been read already, with all that they include, which the guard protects. */
static void read_git(struct copier *copier, toml_entries *kept) {
    const struct git_repository *git = copier->search->request->git;
    copier->source = "git's config";
    copier->is_trusted = true;
    EACH (entry, &git->user_settings) {
        struct toml_entry value = {.raw = entry->value};
        PUSH(&value.path, entry->key);
        PUSH(&value.texts, entry->value);
        if (!admit(copier, entry->key, &value)) continue;
        PUSH(kept, value);
        note_authorities(copier, entry->key, &value, copier->search->host_env->workdir.path, NULL);
    }
    git_values_complete(copier->search, kept);
}

static void copy_files(struct copier *copier) {
    const struct toolchain_entry *settings = copier->settings;
    const char *added = entry_text(settings, FIELD_ADD)
                            ? search_expand(copier->search, entry_text(settings, FIELD_ADD))
                            : NULL;
    toml_entries kept = {0};
    strings sources = {0};
    if (copier->format == FORMAT_GIT) read_git(copier, &kept);
    EACH (from, &settings->fields[FIELD_FROM]) {
        const strings paths = search_paths(copier->search, *from);
        EACH (path, &paths) {
            if (strings_contain(&sources, *path)) continue;
            read_file(copier, *path, &kept);
            PUSH(&sources, *path);
        }
    }
    const char *problem = added && kept.count ? settings_file_parse(copier->format, added, &kept) : NULL;
    if (problem)
        diagnose_error(copier->search->request->found, NULL, "%s: add: %s", copier->search->entry->source,
                       problem);
    const char *content = kept.count ? settings_file_format(copier->format, &kept) : added;
    /* A copy that an earlier run left in the cache has to be replaced. */
    if (!content && !entry_text(settings, FIELD_CACHED)) return;
    struct setup_item *file =
        search_add(copier->search, SETUP_FILE, entry_text(settings, FIELD_TO) + strlen("~/"), content);
    file->in_cache = entry_text(settings, FIELD_CACHED);
    file->sources = sources;
}

/* The tool reads these itself, and would then trust only the authority that they name. */
static void read_project_files(struct copier *copier, const char *directory) {
    EACH (name, &copier->settings->fields[FIELD_IN_PROJECT]) {
        const struct resolved_path file = resolve_path(path_join(directory, *name));
        const char *text = S_ISREG(file.mode) ? file_text(file.path, MAX_SETTINGS_BYTES) : NULL;
        toml_entries values = {0};
        if (!text || !(text = text_from_utf8(text, strlen(text))) ||
            settings_file_parse(copier->format, text, &values))
            continue;
        copier->source = file.path;
        copier->is_trusted = false;
        EACH (value, &values) note_authorities(copier, key_of(value), value, directory, NULL);
    }
}

void settings_copy(struct search *search, const struct toolchain_entry *settings) {
    struct copier copier = {
        search, settings,
        (enum settings_format)words_find(settings_format_tokens, entry_text(settings, FIELD_FORMAT)), NULL,
        false};
    const char *prefix = entry_text(settings, FIELD_VARIABLES);
    if (copier.format == FORMAT_GIT && !search->request->wants_git) return;
    if (copier.format == FORMAT_GIT) copy_git_variables(&copier);
    if (prefix || copier.format == FORMAT_ENVIRONMENT) copy_variables(&copier, prefix ? prefix : "");
    if (copier.format != FORMAT_ENVIRONMENT) copy_files(&copier);
    if (!search->request->ends_tls || !settings->fields[FIELD_IN_PROJECT].count) return;
    const char *project = host_env_project(search->host_env), *workdir = search->host_env->workdir.path;
    read_project_files(&copier, workdir);
    if (!text_equal(project, workdir)) read_project_files(&copier, project);
}
