#include "policy/setup/setup.h"

#include "base/fd.h"
#include "base/format/url.h"
#include "base/path.h"
#include "policy/setup/programs.h"
#include "policy/setup/settings.h"

enum { MAX_OWN_ENTRIES = 256, MAX_VERSION_FILE_BYTES = 65536, MAX_SEARCHED_SUBDIRECTORIES = 64 };
enum { MAX_INDEX_BYTES = 16 << 20 };

const char *const setup_item_tokens[] = {SETUP_ITEMS(AS_TOKEN)};

static void add_directory(toolchain_entries *entries, const char *directory, struct diagnostics *found) {
    strings names = {0};
    if (!directory) return;
    if (!directory_names(directory, MAX_OWN_ENTRIES, &names) && errno != ENOENT && errno != ENOTDIR &&
        errno != EACCES)
        diagnose_error(found, NULL, "cannot list %s: %s", directory,
                       errno == EFBIG ? text_format("it holds more than %d files", MAX_OWN_ENTRIES)
                                      : strerror(errno));
    EACH (name, &names)
        if (**name != '.' && text_ends_with(*name, ".yaml"))
            entries_add_file(entries, path_join(directory, *name), found);
}

static const toolchain_entries *load_entries(const struct setup_request *request) {
    static const unsigned char built_in[] = {
#include "toolchains.inc"
    };
    toolchain_entries *entries = NEW(toolchain_entries);
    size_t errors = request->found->error_count;
    struct codec codec = {.input = {built_in, sizeof built_in}};
    CODE_EACH(&codec, entries, code_toolchain_entry);
    add_directory(entries, "/etc/aasm/toolchains", request->found);
    add_directory(entries, host_env_path(request->host_env, "/", "~/.aasm/toolchains"), request->found);
    if (request->found->error_count > errors) entries->count = 0;
    return entries;
}

/* Where a project may keep a tool's files: from the working directory up to the top, and one level down. */
static strings project_directories(const struct host_env *host_env, bool with_subdirectories) {
    strings directories = {0}, names = {0};
    const char *workdir = host_env->workdir.path;
    for (const char *directory = workdir;; directory = path_parent(directory)) {
        PUSH(&directories, directory);
        if (text_equal(directory, host_env_project(host_env)) || !directory[1]) break;
    }
    if (with_subdirectories && directory_names(workdir, MAX_SEARCHED_SUBDIRECTORIES, &names))
        EACH (name, &names)
            if (!strchr(*name, '.')) PUSH(&directories, path_join(workdir, *name));
    return directories;
}

static bool applies(const struct search *search) {
    const strings *conditions = &search->entry->fields[FIELD_WHEN];
    EACH (condition, conditions) {
        if (strchr("/~$", **condition)) {
            if (search_paths(search, *condition).count) return true;
            continue;
        }
        const strings directories = project_directories(search->host_env, false);
        EACH (directory, &directories)
            if (access(path_join(*directory, *condition), F_OK) == 0) return true;
    }
    return !conditions->count;
}

static strings paths_of(const struct search *search, enum field field) {
    strings all = {0};
    EACH (text, &search->entry->fields[field]) {
        const strings paths = search_paths(search, *text);
        EACH (path, &paths) PUSH(&all, *path);
    }
    return all;
}

static bool is_copied(const struct search *search, const char *path) {
    EACH (settings, &search->entry->settings)
        EACH (from, &settings->fields[FIELD_FROM]) {
            const char *source = search_expand(search, *from);
            if (source && text_equal(resolve_path(source).path, resolve_path(path).path)) return true;
        }
    return false;
}

/* Many a tool looks for its file in each directory above the project too. */
static void grant_in_ancestors(struct search *search, const char *name) {
    for (const char *directory = host_env_project(search->host_env); directory[1];) {
        directory = path_parent(directory);
        const char *path = path_join(directory, name), *text = file_text(path, MAX_VERSION_FILE_BYTES);
        if (!text || is_copied(search, path)) continue;
        const char *clean = !text_may_hold_token(text) ? url_without_secrets(text) : NULL;
        if (clean && text_equal(clean, text) && !strstr(text, "[env") && !resolve_path(path).links.count)
            search_grant(search, path);
        else
            search_add(search, SETUP_DROPPED, "every setting",
                       text_format("%s: it is a symlink, or may hold a token", path));
    }
}

/* The index is a database, in which nothing marks the end of a URL. */
static bool index_holds_login(const char *path) {
    struct buffer content = {0};
    if (!file_read(path, MAX_INDEX_BYTES, &content)) return errno == EFBIG;
    const char *data = buffer_text(&content), *end = data + content.length;
    for (const char *at = data; (at = memmem(at, (size_t)(end - at), "://", strlen("://")));) {
        bool is_ssh = at - data >= 3 && text_after(at - 3, "ssh");
        at += strlen("://");
        if (!is_ssh && at[strcspn(at, "@/")] == '@') return true;
    }
    return false;
}

static void hide_index_with_login(struct search *search) {
    const strings caches = paths_of(search, FIELD_PACKAGES);
    EACH (cache, &caches) {
        const char *index = path_join(*cache, entry_text(search->entry, FIELD_INDEX));
        if (!index_holds_login(index)) continue;
        search_add(search, SETUP_HIDE, index, NULL);
        search_add(search, SETUP_DROPPED, "every package",
                   text_format("%s: a URL in it may hold a token", index));
    }
}

/* In an entry that hides something, a final wildcard stands for a grant of the directory, less what comes
 * later. So the directory can be listed. Returns whether anything matched. */
static bool grant_matches(struct search *search, const char *text) {
    const strings paths = search_paths(search, text);
    if (search->entry->fields[FIELD_HIDE].count && text_ends_with(text, "/*")) {
        const strings directories = search_paths(search, text_slice(text, strlen(text) - strlen("/*")));
        EACH (directory, &directories) PUSH(&search->out->listed, *directory);
    }
    EACH (path, &paths) search_grant(search, *path);
    return paths.count;
}

static void grant_toolchain(struct search *search) {
    const strings prefixes = paths_of(search, FIELD_PREFIXES);
    bool is_present = search->entry->fields[FIELD_WHEN].count;
    EACH (prefix, &prefixes) {
        const struct resolved_path resolved = resolve_path(*prefix);
        if (search_is_writable(search, &resolved)) continue;
        programs_grant_prefix(search, resolved.path);
        /* So that the name in the variable leads there inside too. */
        if (resolved.links.count) search_grant(search, path_join(*prefix, "bin"));
    }
    EACH (text, &search->entry->fields[FIELD_READ]) is_present |= grant_matches(search, *text);
    EACH (name, &search->entry->fields[FIELD_ANCESTORS]) grant_in_ancestors(search, *name);
    if (!is_present) return;
    const strings hidden = paths_of(search, FIELD_HIDE);
    EACH (path, &hidden) search_add(search, SETUP_HIDE, *path, NULL);
    if (entry_text(search->entry, FIELD_INDEX)) hide_index_with_login(search);
}

/* A location is passed only if a variable has moved it. Otherwise the program finds it in its home. */
static void pass_locations(struct search *search) {
    EACH (name, &search->entry->fields[FIELD_ENVIRONMENT]) {
        const char *text = text_format("${%s}", *name), *value = search_expand(search, text);
        struct host_env unset = *search->host_env;
        unset.environment = NULL;
        const char *usual =
            value ? search_expand(&(struct search){.host_env = &unset, .entry = search->entry}, text) : NULL;
        if (value && (!usual || !text_equal(usual, value))) search_add(search, SETUP_VARIABLE, *name, value);
    }
}

static strings place_outside(const struct search *search, const char *variable) {
    strings found = {0};
    EACH (assignment, &search->entry->fields[FIELD_IN_PLACE]) {
        const char *path = search_expand(search, text_after(*assignment, text_format("%s=", variable)));
        if (path && *path == '/' && access(path, F_OK) == 0) PUSH(&found, path_clean(path));
    }
    return found;
}

static void plan_cache(struct search *search) {
    const struct toolchain_entry *entry = search->entry;
    const char *packages =
        entry_text(entry, FIELD_PACKAGES) ? search_expand(search, entry_text(entry, FIELD_PACKAGES)) : NULL;
    const char *lock_file = entry_text(entry, FIELD_LOCK_FILE);
    EACH (assignment, &entry->fields[FIELD_CACHE]) {
        const char *value = strchr(*assignment, '=') + 1;
        if (text_equal(value, "${PACKAGES}"))
            value = packages && access(packages, F_OK) == 0 ? packages : NULL;
        const char *variable = text_slice(*assignment, strcspn(*assignment, "="));
        if (value)
            search_add(search, SETUP_CACHE, variable, value)->sources = place_outside(search, variable);
    }
    if (!packages || *packages != '/') return;
    strings locks = {0};
    const strings directories =
        lock_file && access(packages, F_OK) == 0 ? project_directories(search->host_env, true) : locks;
    EACH (directory, &directories) PUSH(&locks, path_join(*directory, lock_file));
    if (entry_text(entry, FIELD_INDEX)) PUSH(&locks, path_join(packages, entry_text(entry, FIELD_INDEX)));
    search_add(search, SETUP_PACKAGES, path_clean(packages), lock_file)->sources = locks;
}

static void bring_settings(struct search *search) {
    const strings withheld = paths_of(search, FIELD_WITHHELD);
    pass_locations(search);
    plan_cache(search);
    EACH (settings, &search->entry->settings) settings_copy(search, settings);
    EACH (path, &withheld)
        search_add(search, SETUP_DROPPED, "every setting",
                   text_format("%s: it cannot be copied by key", *path));
}

/* Only the settings tell whether a cache that notes its requests' URLs holds a secret. */
static void grant_unless_secret(struct search *search) {
    const strings caches = paths_of(search, FIELD_RECORDS_URLS);
    EACH (path, &caches) {
        if (search->saw_secret_url)
            search_add(search, SETUP_DROPPED, "every package",
                       text_format("%s: it may have noted a URL of your settings, with its secret", *path));
        else
            search_grant(search, *path);
    }
}

static void apply_entry(struct search *search) {
    const struct setup_request *request = search->request;
    search->saw_secret_url = false;
    if (request->wants_toolchains) grant_toolchain(search);
    if (request->wants_settings) bring_settings(search);
    if (request->wants_toolchains && request->wants_settings) grant_unless_secret(search);
}

struct setup setup_find(const struct setup_request *request) {
    struct setup setup = {0};
    struct search search = {request, request->host_env, .out = &setup};
    if (!request->wants_toolchains && !request->wants_settings) return setup;
    setup.entries = load_entries(request);
    if (request->wants_toolchains) {
        programs_grant_all(&search);
        EACH (objects, &request->git->alternates) search_grant(&search, *objects);
    }
    EACH (entry, setup.entries) {
        search.entry = entry;
        if (applies(&search)) apply_entry(&search);
    }
    return setup;
}

strings setup_paths(const struct setup *setup) {
    strings paths = {0};
    EACH (item, &setup->items)
        if (item->kind == SETUP_READ) PUSH(&paths, item->name);
    strings_sort_unique(&paths);
    return paths;
}

strings setup_paths_of(const char *program, const struct setup_request *request, struct setup *setup) {
    struct setup own = {.entries = setup->entries ? setup->entries : load_entries(request)};
    programs_grant_one(&(struct search){request, request->host_env, .out = &own}, program);
    EACH (note, &own.skipped) PUSH(&setup->skipped, *note);
    return setup_paths(&own);
}
