#include "policy/host/toolchains.h"

#include "base/fd.h"
#include "base/os/path_search.h"
#include "base/path.h"
#include "policy/rules.h"

#include <fnmatch.h>

enum { MAX_PREFIX_ENTRIES = 256, MAX_PROGRAMS = 128 };

const char *const system_directories[] = {"/usr",   "/bin",    "/sbin",      "/lib", "/lib32",
                                          "/lib64", "/libx32", "/nix/store", NULL};

/* Only these siblings of a bin directory are granted. The prefix as a whole could be anything, such as a
 * dotfiles repository, and tools keep their tokens right beside their programs. */
static const char install_parts[] = "@(bin|lib|lib32|lib64|libexec|include|share|pyvenv.cfg|conda-meta|jmods|"
                                    "jre|release|*-*-@(linux|none|elf)*)";
static const char manager_parts[] = "@(bin|shims|libexec|versions|version|installs|plugins|*env.d)";

/* A prefix that holds `marker` also needs `parts`. */
static const struct {
    const char *marker, *parts;
} layouts[] = {
    {"shims", manager_parts},
    {"go.env", "@(go.env|VERSION|src|pkg)"},
    {"release", "conf"},
    {"boot", "@(boot|conf)"},
};

/* Prefixes in the home that hold much else, with the few things that their programs need. */
static const struct {
    const char *prefix, *needs;
} home_prefixes[] = {
    {".cargo", ".rustup/settings.toml .rustup/toolchains .cargo/registry"},
    {".local",
     ".local/lib .local/pipx/venvs .local/pipx/shared .local/share/pipx/venvs .local/share/pipx/shared "
     ".local/share/uv/python .local/share/uv/tools"},
    {"go", "go/pkg/mod"},
};

struct search {
    const struct host_env *host_env;
    const rules *writable;
    strings seen, found, *skipped;
};

bool path_is_system(const char *path) {
    for (const char *const *directory = system_directories; *directory; directory++)
        if (path_within(path, *directory)) return true;
    return false;
}

static bool is_shared(const struct search *search, const char *path) {
    static const char *const shared[] = {"/tmp", "/var", "/var/tmp", "/etc", "/run",   "/dev", "/proc",
                                         "/sys", "/opt", "/mnt",     "/srv", "/media", NULL};
    return host_env_holds_a_home(search->host_env, path) || words_find(shared, path) >= 0;
}

static bool is_under_write_grant(const struct search *search, const struct resolved_path *resolved) {
    EACH (link, &resolved->links)
        if (rules_holding(search->writable, link->path)) return true;
    return rules_holding(search->writable, resolved->path);
}

/* Grants a path. Returns it resolved, or NULL if it is a system path or must not be granted. */
static const struct resolved_path *grant(struct search *search, const char *path) {
    struct resolved_path *resolved = NEW(struct resolved_path);
    *resolved = resolve_path(path);
    if (!resolved->mode || is_shared(search, resolved->path) || is_under_write_grant(search, resolved))
        return NULL;
    if (!path_is_system(resolved->path) || (resolved->links.count && !path_is_system(path)))
        PUSH(&search->found, path);
    return path_is_system(resolved->path) ? NULL : resolved;
}

static bool grant_home_prefix(struct search *search, const char *prefix) {
    const struct host_env *host_env = search->host_env;
    for (size_t i = 0; i < COUNT(home_prefixes) && host_env->home; i++) {
        if (!text_equal(prefix, path_join(host_env->real_home, home_prefixes[i].prefix))) continue;
        strings needs = text_split(home_prefixes[i].needs, ' ');
        EACH (need, &needs) grant(search, path_join(host_env->home, *need));
        return true;
    }
    return text_equal(path_name(prefix), ".local");
}

/* The limits bound the start-up time. Reaching one grants less, which the report then says. */
static bool list_directory(struct search *search, const char *path, size_t limit, const char *left_out,
                           strings *names) {
    if (directory_names(path, limit, names)) return true;
    if (errno == EFBIG)
        PUSH(search->skipped, text_format("%s has more than %zu entries, so %s were not looked for; grant "
                                          "any that are needed with --read",
                                          path, limit, left_out));
    return false;
}

static void grant_prefix(struct search *search, const char *prefix) {
    strings names = {0};
    if (is_shared(search, prefix) || grant_home_prefix(search, prefix)) return;
    if (!list_directory(search, prefix, MAX_PREFIX_ENTRIES, "its install directories", &names)) return;
    EACH (name, &names) {
        bool wanted = fnmatch(install_parts, *name, FNM_EXTMATCH) == 0;
        for (size_t i = 0; i < COUNT(layouts) && !wanted; i++)
            wanted = strings_contain(&names, layouts[i].marker) &&
                     fnmatch(layouts[i].parts, *name, FNM_EXTMATCH) == 0;
        /* A part that links out of its prefix may have been planted by a run in some other project. */
        const char *part = path_join(prefix, *name);
        if (wanted && path_within(resolve_path(part).path, prefix)) grant(search, part);
    }
}

static bool is_bin(const char *directory) {
    static const char *const names[] = {"bin", "sbin", "shims", NULL};
    return words_find(names, path_name(directory)) >= 0;
}

/* The resolved directory, unless it was seen before or is not one to grant. */
static const char *grant_directory(struct search *search, const char *path) {
    if (strings_contain(&search->seen, path)) return NULL;
    PUSH(&search->seen, path);
    const struct resolved_path *resolved = grant(search, path);
    if (!resolved || !S_ISDIR(resolved->mode)) return NULL;
    if (is_bin(resolved->path)) grant_prefix(search, path_parent(resolved->path));
    return resolved->path;
}

/* A small directory such as ~/bin mostly holds links to programs that are installed elsewhere. */
static void grant_linked_programs(struct search *search, const char *directory) {
    strings names = {0};
    if (!list_directory(search, directory, MAX_PROGRAMS, "the programs that it links to", &names)) return;
    EACH (name, &names) {
        const char *path = path_join(directory, *name);
        char first = 0;
        if (readlink(path, &first, 1) != 1) continue;
        struct resolved_path target = resolve_path(path);
        const char *home = path_parent(target.path);
        if (!S_ISREG(target.mode) || !(target.mode & S_IXUSR) || text_equal(home, directory)) continue;
        if (grant(search, path) && is_bin(home)) grant_directory(search, home);
    }
}

/* Whether a link in what could be a project sends a PATH entry to a directory of another kind. */
static bool is_redirected(const struct search *search, const char *entry) {
    struct resolved_path resolved = resolve_path(entry);
    if (is_bin(resolved.path) || text_equal(path_name(resolved.path), path_name(path_clean(entry))))
        return false;
    EACH (link, &resolved.links)
        if (!is_shared(search, path_parent(link->path))) return true;
    return false;
}

strings toolchains_find(const struct host_env *host_env, const rules *writable, strings *skipped) {
    struct search search = {.host_env = host_env, .writable = writable, .skipped = skipped};
    const char *variable = host_env_getenv(host_env, "PATH"),
               *rustup = host_env_getenv(host_env, "RUSTUP_HOME");
    strings entries = path_search_directories(variable, NULL);
    EACH (entry, &entries) {
        if (path_is_system(*entry) && !path_has_dotdot(*entry)) continue;
        const char *directory = is_redirected(&search, *entry) ? NULL : grant_directory(&search, *entry);
        if (directory) grant_linked_programs(&search, directory);
    }
    if (rustup && *rustup == '/') grant(&search, path_clean(rustup));
    strings_sort_unique(&search.found);
    return search.found;
}

strings toolchains_of(const char *program, const struct host_env *host_env, const rules *writable,
                      strings *skipped) {
    static const char packages[] = "/node_modules/";
    struct search search = {.host_env = host_env, .writable = writable, .skipped = skipped};
    const struct resolved_path *resolved = grant(&search, program);
    /* Package managers put a package's dependencies beside it. */
    const char *inside = resolved ? strstr(resolved->path, packages) : NULL;
    if (inside)
        grant(&search, text_slice(resolved->path, (size_t)(inside - resolved->path) + strlen(packages) - 1));
    else if (resolved && is_bin(path_parent(resolved->path)))
        grant_directory(&search, path_parent(resolved->path));
    return search.found;
}
