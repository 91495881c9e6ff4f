#include "policy/setup/search.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/host/project.h"
#include "policy/host/system_directories.h"
#include "policy/rules.h"

#include <fnmatch.h>

enum { MAX_EXPANSION_DEPTH = 8, MAX_SEARCHED_ENTRIES = 65536, MAX_MATCHES = 1024 };

struct setup_item *search_add(struct search *search, enum setup_item_kind kind, const char *name,
                              const char *value) {
    PUSH(&search->out->items, (struct setup_item){kind, search->entry, name, .value = value});
    return &search->out->items.items[search->out->items.count - 1];
}

static const char *default_of(const struct search *search, const char *name) {
    static const char *const defaults[] = {"XDG_CACHE_HOME=~/.cache", "XDG_CONFIG_HOME=~/.config",
                                           "XDG_DATA_HOME=~/.local/share", "XDG_STATE_HOME=~/.local/state"};
    EACH (found, &search->marked) {
        const char *prefix = text_equal(name, "MARKED_PREFIX")
                                 ? text_after(*found, text_format("%s=", search->entry->name))
                                 : NULL;
        if (prefix) return prefix;
    }
    const strings *const lists[] = {&search->entry->fields[FIELD_LOCATIONS],
                                    &(strings){(const char **)defaults, COUNT(defaults), 0}};
    for (size_t i = 0; i < COUNT(lists); i++)
        for (size_t j = lists[i]->count; j--;) {
            const char *rest = text_after(lists[i]->items[j], name);
            if (rest && *rest == '=') return rest + 1;
        }
    return NULL;
}

static const char *expand(const struct search *search, const char *text, unsigned depth) {
    struct buffer out = {0};
    if (!text || depth == MAX_EXPANSION_DEPTH || (*text == '~' && !search->host_env->home)) return NULL;
    if (*text == '~') buffer_add(&out, search->host_env->home, strlen(search->host_env->home));
    text += *text == '~';
    for (const char *start = NULL, *end = NULL; (start = strstr(text, "${")) && (end = strchr(start, '}'));
         text = end + 1) {
        const char *name = text_slice(start + 2, (size_t)(end - start - 2)), *value = NULL;
        value = strpbrk(name, ".:") ? text_format("${%s}", name) : host_env_getenv(search->host_env, name);
        if (!value) value = expand(search, default_of(search, name), depth + 1);
        if (!value) return NULL;
        buffer_add(&out, text, (size_t)(start - text));
        buffer_add(&out, value, strlen(value));
    }
    buffer_add(&out, text, strlen(text));
    return out.data;
}

const char *search_expand(const struct search *search, const char *text) { return expand(search, text, 0); }

/* A plugin can be a link to a project of the user's, which is neither to be granted nor partly hidden. */
static bool is_skipped_link(const struct search *search, const char *path) {
    struct stat status;
    return search->entry && search->entry->fields[FIELD_HIDE].count && lstat(path, &status) == 0 &&
           S_ISLNK(status.st_mode);
}

static void add_matches(const struct search *search, const char *directory, const char *rest, strings *out) {
    const char *wildcard = strchr(rest, '*'),
               *start = wildcard ? memrchr(rest, '/', (size_t)(wildcard - rest)) : NULL;
    const char *path =
        text_format("%s%.*s", directory, start ? (int)(start - rest) : (int)strlen(rest), rest);
    strings names = {0}, matches = {0};
    if (!start) {
        if (access(path, F_OK) == 0) PUSH(out, path_clean(path));
        return;
    }
    const char *end = strchrnul(wildcard, '/'), *pattern = text_slice(start + 1, (size_t)(end - start - 1));
    bool is_listed = directory_names(path, MAX_SEARCHED_ENTRIES, &names);
    if (!is_listed && errno != EFBIG) return;
    EACH (name, &names)
        if (fnmatch(pattern, *name, FNM_PERIOD) == 0 && !is_skipped_link(search, path_join(path, *name)))
            PUSH(&matches, path_join(path, *name));
    if (is_listed && matches.count <= MAX_MATCHES) {
        EACH (match, &matches) add_matches(search, *match, end, out);
        return;
    }
    PUSH(&search->out->skipped,
         text_format("%s has more than %d entries, so it was not searched; grant what is needed with --read",
                     path, is_listed ? MAX_MATCHES : MAX_SEARCHED_ENTRIES));
}

strings search_paths(const struct search *search, const char *text) {
    const char *wildcard = strchr(text, '*'),
               *rest = wildcard ? memrchr(text, '/', (size_t)(wildcard - text)) : NULL;
    const char *base = search_expand(search, rest ? text_slice(text, (size_t)(rest - text)) : text);
    strings paths = {0};
    if (!base || *base != '/') return paths;
    if (rest)
        add_matches(search, base, rest, &paths);
    else if (access(base, F_OK) == 0)
        PUSH(&paths, path_clean(base));
    return paths;
}

bool search_is_shared(const struct search *search, const char *path) {
    static const char *const shared[] = {"/tmp", "/var", "/var/tmp", "/etc",   "/run",
                                         "/opt", "/mnt", "/srv",     "/media", NULL};
    static const char *const in_home[] = {"/.cache",       "/.config",      "/.local",
                                          "/.local/share", "/.local/state", NULL};
    const char *home = search->host_env->real_home, *rest = home ? text_after(path, home) : NULL;
    return host_env_holds_a_home(search->host_env, path) || words_find(shared, path) >= 0 ||
           (rest && words_find(in_home, rest) >= 0) || text_equal(path, "/dev") ||
           text_equal(path, "/dev/shm") || path_within(path, "/proc") || path_within(path, "/sys");
}

/* A run with a narrower grant than an earlier one's still must not follow what that one left. */
static bool leaves_work_tree(const struct search *search, const struct resolved_path *resolved) {
    const char *tree = NULL;
    EACH (link, &resolved->links) {
        if (path_is_system(link->path)) continue;
        if (!tree) tree = project_find(search->host_env);
        if (path_within(link->path, tree))
            return !path_within(resolved->path, tree) && !search_is_shared(search, tree);
    }
    return false;
}

bool search_is_writable(const struct search *search, const struct resolved_path *resolved) {
    EACH (link, &resolved->links)
        if (rules_holding(search->request->writable, link->path)) return true;
    return rules_holding(search->request->writable, resolved->path) || leaves_work_tree(search, resolved);
}

const struct resolved_path *search_grant(struct search *search, const char *path) {
    struct resolved_path *resolved = NEW(struct resolved_path);
    *resolved = resolve_path(path);
    if (!resolved->mode || search_is_shared(search, resolved->path) || search_is_writable(search, resolved))
        return NULL;
    if (!path_is_system(resolved->path) || (resolved->links.count && !path_is_system(path)))
        search_add(search, SETUP_READ, path, NULL);
    return path_is_system(resolved->path) ? NULL : resolved;
}
