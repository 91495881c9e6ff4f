#include "backends/common/external_program.h"

#include "base/fd.h"
#include "base/os/path_search.h"
#include "base/os/spawn.h"
#include "base/path.h"
#include "policy/rules.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>

enum { VERSION_MILLISECONDS = 10000 };

/* With no policy, the working directory stands for what a run could have written. */
static bool is_in_write_grant(const struct spec *spec, const char *path) {
    if (spec) return rules_holding(&spec->files.write, path);
    char here[PATH_MAX];
    const char *home = getenv("HOME");
    return getcwd(here, sizeof here) && here[1] && path_within(path, here) &&
           !(home && path_within(home, here));
}

/* The owner of a file, or of a directory above it, could make that writable. */
static bool user_could_change(const char *path) {
    struct stat status;
    if (lstat(path, &status) < 0 || status.st_uid == geteuid()) return true;
    if (!S_ISLNK(status.st_mode) && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0) return true;
    return path[1] && user_could_change(path_parent(path));
}

bool external_file_could_be_planted(const struct spec *spec, const char *path) {
    const struct resolved_path resolved = resolve_path(path);
    EACH (link, &resolved.links)
        if (is_in_write_grant(spec, link->path) && user_could_change(link->path)) return true;
    return is_in_write_grant(spec, resolved.path) && user_could_change(resolved.path);
}

const char *external_program_find(const struct external_program *program, const struct spec *spec,
                                  const char **problem) {
    const char *named = getenv(program->variable);
    strings paths = {0};
    *problem = text_format("%s is not on PATH; %s", program->name, program->cure);
    if (named && *named) {
        *problem = text_format("$%s, %s, is not the absolute path of a program; correct it",
                               program->variable, named);
        PUSH(&paths, named);
    } else {
        paths = path_search_files(getenv("PATH"), NULL, program->name);
        if (program->elsewhere) PUSH(&paths, program->elsewhere);
    }
    EACH (path, &paths) {
        if (**path != '/' || !path_is_program(*path)) continue;
        *problem =
            external_file_could_be_planted(spec, *path)
                ? text_format(
                      "%s lies where a run could have replaced it; install it outside the writable grants",
                      *path)
                : NULL;
        if (!*problem) return resolve_path(*path).path;
    }
    return NULL;
}

const char *external_program_version(const char *path, const char *opening) {
    char answer[128] = "";
    int ends[2];
    struct process child;
    struct error err;
    SCOPED_FD nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0 || pipe2(ends, O_CLOEXEC) < 0) return NULL;
    SCOPED_FD from = ends[0];
    bool started = spawn_service(path, (const char *[]){path_name(path), "--version", NULL}, nothing, ends[1],
                                 &child, &err);
    close(ends[1]);
    bool answered = started && poll(&(struct pollfd){from, POLLIN, 0}, 1, VERSION_MILLISECONDS) > 0 &&
                    read(from, answer, sizeof answer - 1) > 0;
    process_kill(&child);
    const char *version = answered ? text_after(answer, opening) : NULL;
    size_t length = version ? strcspn(version, " \r\n") : 0;
    return length ? text_printable(text_slice(version, length)) : NULL;
}
