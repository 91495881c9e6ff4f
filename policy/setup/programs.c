#include "policy/setup/programs.h"

#include "base/fd.h"
#include "base/os/path_search.h"
#include "base/path.h"
#include "policy/host/system_directories.h"

#include <fcntl.h>
#include <fnmatch.h>

enum { MAX_DIRECTORY_ENTRIES = 65536, MAX_VENV_CONFIG_BYTES = 65536, FIRST_LINE_BYTES = 256 };

/* Only these siblings of a bin directory are granted, with the `parts` of each entry whose `marker` is among
 * them. The prefix as a whole could be anything, such as a dotfiles repository, and tools keep their tokens
 * right beside their programs. */
static const char *const install_parts[] = {"bin",     "lib",     "lib32", "lib64",
                                            "libexec", "include", "share", NULL};

static void grant_directory(struct search *search, const char *path);

static bool list_directory(struct search *search, const char *path, strings *names) {
    if (directory_names(path, MAX_DIRECTORY_ENTRIES, names)) return true;
    if (errno == EFBIG)
        PUSH(&search->out->skipped,
             text_format(
                 "%s has more than %d entries, so it was not searched; grant what is needed with --read",
                 path, MAX_DIRECTORY_ENTRIES));
    return false;
}

static bool is_first_visit(struct search *search, const char *path) {
    if (strings_contain(&search->seen, path)) return false;
    PUSH(&search->seen, path);
    return true;
}

static bool is_bin(const char *directory) {
    static const char *const names[] = {"bin", "sbin", "shims", "condabin", NULL};
    return words_find(names, path_name(directory)) >= 0;
}

/* Python finds its own prefix by this file. */
static bool is_python_prefix(const char *prefix) {
    strings names = {0};
    if (!directory_names(path_join(prefix, "lib"), MAX_DIRECTORY_ENTRIES, &names)) return false;
    EACH (name, &names)
        if ((text_after(*name, "python") || text_after(*name, "pypy")) &&
            access(text_format("%s/lib/%s/os.py", prefix, *name), F_OK) == 0)
            return true;
    return false;
}

/* An earlier job may have written the virtualenv, so what it names has to be an installation of Python. */
static void grant_interpreter(struct search *search, const char *program) {
    const struct resolved_path target = resolve_path(program);
    const char *directory = path_parent(target.path), *name = path_name(target.path);
    if (!S_ISREG(target.mode) || !(target.mode & S_IXUSR) || !is_bin(directory)) return;
    if (!text_after(name, "python") && !text_after(name, "pypy")) return;
    if (!path_is_system(directory) && !is_python_prefix(path_parent(directory))) return;
    grant_directory(search, directory);
    /* The links on the way, as from a minor version's name, have to exist inside too. */
    EACH (link, &target.links) {
        const char *next = path_join(path_parent(link->path), link->target);
        if (*link->target == '/' && text_equal(resolve_path(next).path, target.path))
            search_grant(search, next);
    }
}

static void grant_base_of_virtualenv(struct search *search, const char *virtualenv) {
    const char *config = file_text(path_join(virtualenv, "pyvenv.cfg"), MAX_VENV_CONFIG_BYTES);
    if (!config) return;
    const strings lines = text_split(config, '\n');
    grant_interpreter(search, path_join(virtualenv, "bin/python3"));
    /* With --copies, no link leads there. */
    EACH (line, &lines) {
        const char *home = text_after(*line, "home = ");
        if (home && *home == '/') grant_interpreter(search, path_join(text_trim(home), "python3"));
    }
}

static void grant_part(struct search *search, const char *prefix, const char *name) {
    const char *part = path_join(prefix, name), *real = resolve_path(part).path;
    /* A part that links out of its prefix may have been planted by a run in some other project. */
    if (path_within(real, prefix) || path_is_system(real)) search_grant(search, part);
}

static void grant_marked_parts(struct search *search, const char *prefix, const strings *names,
                               const strings *parts) {
    EACH (part, parts) {
        const char *first = text_slice(*part, strcspn(*part, "/")), *rest = *part + strlen(first);
        EACH (name, names)
            if (fnmatch(first, *name, FNM_EXTMATCH) == 0)
                grant_part(search, prefix, text_format("%s%s", *name, rest));
    }
}

void programs_grant_prefix(struct search *search, const char *prefix) {
    strings names = {0};
    if (!is_first_visit(search, text_format("%s/", prefix)) || path_is_system(prefix)) return;
    /* Its `share` holds every program's data. */
    if (text_equal(path_name(prefix), ".local")) {
        grant_part(search, prefix, "lib");
        return;
    }
    if (search_is_shared(search, prefix) || !list_directory(search, prefix, &names)) return;
    EACH (name, &names)
        if (words_find(install_parts, *name) >= 0) grant_part(search, prefix, *name);
    EACH (entry, search->out->entries) {
        const char *marker = entry_text(entry, FIELD_MARKER);
        if (!marker || !strings_contain(&names, text_slice(marker, strcspn(marker, "/")))) continue;
        if (strchr(marker, '/') && access(path_join(prefix, marker), F_OK) < 0) continue;
        grant_marked_parts(search, prefix, &names, &entry->fields[FIELD_PARTS]);
        PUSH(&search->marked, text_format("%s=%s", entry->name, prefix));
    }
    if (strings_contain(&names, "pyvenv.cfg")) grant_base_of_virtualenv(search, prefix);
}

/* Package managers put a package's dependencies beside it. */
static void grant_installation(struct search *search, const char *real) {
    static const char packages[] = "/node_modules/";
    const char *inside = strstr(real, packages);
    if (inside)
        search_grant(search, text_slice(real, (size_t)(inside - real) + strlen(packages) - 1));
    else if (is_bin(path_parent(real)))
        grant_directory(search, path_parent(real));
}

void programs_grant_one(struct search *search, const char *program) {
    const struct resolved_path *resolved = search_grant(search, program);
    if (resolved) grant_installation(search, resolved->path);
}

static void grant_directory(struct search *search, const char *path) {
    const struct resolved_path *resolved = is_first_visit(search, path) ? search_grant(search, path) : NULL;
    if (resolved && S_ISDIR(resolved->mode) && is_bin(resolved->path))
        programs_grant_prefix(search, path_parent(resolved->path));
}

static bool is_executable(const char *path) {
    mode_t mode = resolve_path(path).mode;
    return S_ISREG(mode) && mode & S_IXUSR;
}

static void grant_interpreter_of_script(struct search *search, const char *script) {
    char line[FIRST_LINE_BYTES] = "";
    SCOPED_FD fd = open(script, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (read(fd, line, sizeof line - 1) < 0 || !text_after(line, "#!/")) return;
    const char *interpreter = text_slice(line + 2, strcspn(line + 2, " \t\r\n"));
    if (!path_is_system(interpreter) && is_bin(path_parent(interpreter)) && is_executable(interpreter))
        grant_directory(search, path_parent(interpreter));
}

/* Whether a link stays in its directory, or leads to an install directory beside that. */
static bool stays_in_prefix(const char *target) {
    const char *beside = text_after(target, "../");
    return !strchr(target, '/') || (beside && !path_has_dotdot(beside) &&
                                    (text_after(beside, "lib") || text_after(beside, "Cellar/")));
}

/* A job in another project could have left the link, so out of that one it has to lead to an installation. */
static bool is_plain_program(const struct search *search, const char *link) {
    const char *real = resolve_path(link).path;
    if (is_bin(path_parent(real)) || strstr(real, "/node_modules/")) return true;
    const char *holder = path_parent(link);
    for (const char *directory = holder; directory[1] && !search_is_shared(search, directory);
         directory = path_parent(directory))
        if (access(path_join(directory, ".git"), F_OK) == 0) return path_within(real, directory);
    /* A project needs no repository. But no job of ours makes a link that is another user's. */
    struct stat status;
    if (lstat(link, &status) == 0 && status.st_uid != geteuid() && geteuid()) return true;
    return path_within(real, is_bin(holder) ? path_parent(holder) : holder);
}

/* A directory such as ~/bin mostly holds links to programs that are installed elsewhere, and their scripts.
 */
static void grant_programs_in(struct search *search, const char *directory) {
    const char *prefix = path_parent(directory);
    bool is_personal = search_is_shared(search, prefix);
    /* Any other directory in a home could be a project. */
    bool has_own_links = is_personal && (is_bin(directory) || *path_name(directory) == '.');
    strings names = {0};
    SCOPED_FD fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || !list_directory(search, directory, &names)) return;
    EACH (name, &names) {
        char target[FIRST_LINE_BYTES] = "";
        bool is_link = readlinkat(fd, *name, target, sizeof target - 1) > 0;
        if (!is_personal && (!is_link || stays_in_prefix(target))) continue;
        const char *path = path_join(directory, *name);
        if (!is_link)
            grant_interpreter_of_script(search, path);
        else if (strchr(target, '/') && is_executable(path) &&
                 (has_own_links || is_plain_program(search, path)))
            programs_grant_one(search, path);
    }
}

/* Whether a link in what could be a project sends a PATH entry to a directory of another kind. */
static bool is_redirected(const struct search *search, const char *entry,
                          const struct resolved_path *resolved) {
    if (is_bin(resolved->path) || text_equal(path_name(resolved->path), path_name(path_clean(entry))))
        return false;
    EACH (link, &resolved->links)
        if (!search_is_shared(search, path_parent(link->path))) return true;
    return false;
}

void programs_grant_all(struct search *search) {
    static const char *const virtualenvs[] = {".venv", "venv"};
    const struct host_env *host_env = search->host_env;
    const strings entries = path_search_directories(host_env_getenv(host_env, "PATH"), NULL);
    strings searched = {0};
    EACH (entry, &entries) {
        if ((path_is_system(*entry) && !path_has_dotdot(*entry)) || strings_contain(&searched, *entry))
            continue;
        PUSH(&searched, *entry);
        const struct resolved_path resolved = resolve_path(*entry);
        if (!S_ISDIR(resolved.mode) || is_redirected(search, *entry, &resolved)) continue;
        grant_directory(search, *entry);
        if (search_is_writable(search, &resolved))
            grant_base_of_virtualenv(search, path_parent(resolved.path));
        else if (!search_is_shared(search, resolved.path) && !path_is_system(resolved.path))
            grant_programs_in(search, resolved.path);
    }
    for (const char *directory = host_env->workdir.path;; directory = path_parent(directory)) {
        for (size_t i = 0; i < COUNT(virtualenvs); i++)
            grant_base_of_virtualenv(search, path_join(directory, virtualenvs[i]));
        if (text_equal(directory, host_env_project(host_env)) || !directory[1]) break;
    }
}
