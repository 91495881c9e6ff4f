#include "runner/explain/relevance.h"

#include "base/path.h"

#include <fnmatch.h>

/* Patterns for fnmatch, in which * also matches a slash. */
static const char *const optional_in_system[] = {"/sys",
                                                 "/sys/*",
                                                 "/etc",
                                                 "/etc/resolv.conf",
                                                 "/etc/*rc",
                                                 "/etc/profile*",
                                                 "/etc/*release",
                                                 "/etc/*_version",
                                                 "/etc/machine-id",
                                                 "/etc/pip.conf",
                                                 "/etc/xdg/*",
                                                 "/etc/gitconfig",
                                                 "/etc/gitattributes",
                                                 "/etc/python*",
                                                 "/run/nscd/*",
                                                 "/run/systemd/userdb*",
                                                 NULL};
static const char *const optional_in_home[] = {
    ".+([!/])rc",       ".profile",           ".bash_profile",  ".bash_login",      ".bash_logout", ".zshenv",
    ".*_history",       ".terminfo*",         ".gitconfig",     ".config/git/*",    ".config/pip*", ".pip*",
    ".pydistutils.cfg", ".local/lib/python*", ".node_modules*", ".node_libraries*", ".npm",         ".npm/*",
    ".cache",           ".cache/pip*",        ".config",        ".local",           ".local/share", NULL};
/* Tools search every directory above the project for these. */
static const char *const optional_above[] = {
    ".git",        "package.json",   "node_modules", ".npmrc",   ".editorconfig", ".gitignore",
    ".ignore",     "pyproject.toml", "setup.cfg",    "setup.py", "tox.ini",       "pytest.ini",
    "conftest.py", "go.work",        "Cargo.toml",   ".cargo",   "tsconfig.json", NULL};
/* These matter once a server has been reached, since it may have wanted a login. */
static const char *const logins_in_home[] = {".netrc", ".npmrc", ".pypirc", ".config/git/credentials", NULL};

static bool matches_any(const char *const *patterns, const char *path) {
    for (; path && *patterns; patterns++)
        if (fnmatch(*patterns, path, FNM_EXTMATCH) == 0) return true;
    return false;
}

/* Also as ~/NAME or $HOME/NAME in a script. */
static bool is_named(const struct spec *spec, const char *path) {
    const char *name = text_format("/%s", path_name(path));
    for (size_t i = 1; i < spec->invocation.argv.count; i++)
        for (const char *at = spec->invocation.argv.items[i]; (at = strstr(at, name)); at++)
            if (strchr(" \t\n\"';:|&)", at[strlen(name)])) return true;
    return false;
}

static bool reached_a_server(const log_entries *all) {
    EACH (entry, all)
        if (text_equal(entry->type, "access") && text_equal(entry->source, "proxy")) return true;
    return false;
}

static bool is_searched_above(const char *workdir, const char *path) {
    return path_within(workdir, path) ||
           (path_within(workdir, path_parent(path)) && matches_any(optional_above, path_name(path)));
}

static bool is_look_at_the_system(const struct log_entry *entry) {
    static const char *const directories[] = {"/etc", "/run", "/var/lib", "/var/cache", "/var/log"};
    for (size_t i = 0; i < COUNT(directories); i++)
        if (entry->probe && path_within(entry->target, directories[i])) return true;
    return false;
}

bool denial_is_routine(const struct spec *spec, const log_entries *all, const struct log_entry *entry) {
    const char *path = entry->target;
    if (entry->domain == DOMAIN_WRITE || !path || *path != '/' || is_named(spec, path)) return false;
    const char *home = spec->files.home ? resolve_path(spec->files.home).path : NULL;
    const char *in_home = home ? text_after(path, text_format("%s/", home)) : NULL;
    if (path_within(path, spec->workdir.path)) return false;
    if (matches_any(logins_in_home, in_home)) return !reached_a_server(all);
    if (is_searched_above(spec->workdir.path, path)) return true;
    if (in_home) return matches_any(optional_in_home, in_home);
    return matches_any(optional_in_system, path) || is_look_at_the_system(entry);
}
