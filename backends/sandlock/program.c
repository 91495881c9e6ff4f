#include "backends/sandlock/program.h"

#include "base/fd.h"
#include "base/os/install.h"
#include "base/os/landlock.h"
#include "base/os/path_search.h"
#include "base/os/spawn.h"
#include "base/path.h"
#include "policy/rules.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>

#define TESTED_SERIES "0.9."

enum { VERSION_MILLISECONDS = 10000, MOST_PROCESSES = 4 << 20 };

/* With no policy, the working directory stands for what a run could have written. */
static bool could_be_planted(const struct spec *spec, const char *path) {
    if (spec) return rules_holding(&spec->files.write, path);
    char here[PATH_MAX];
    const char *home = getenv("HOME");
    return getcwd(here, sizeof here) && here[1] && path_within(path, here) &&
           !(home && path_within(home, here));
}

static bool is_trustworthy(const struct spec *spec, const struct resolved_path *resolved) {
    EACH (link, &resolved->links)
        if (could_be_planted(spec, link->path)) return false;
    return !could_be_planted(spec, resolved->path);
}

static const char *locate(const struct spec *spec, struct capabilities *out) {
    const char *named = getenv("AA_SANDLOCK_BIN");
    strings paths = {0};
    out->unavailable =
        "sandlock is not on PATH; it is optional, and \"cargo install sandlock-cli\" builds it";
    if (named && *named) {
        out->unavailable =
            text_format("$AA_SANDLOCK_BIN, %s, is not the absolute path of a program; correct it", named);
        PUSH(&paths, named);
    } else {
        paths = path_search_files(getenv("PATH"), NULL, "sandlock");
    }
    EACH (path, &paths) {
        if (**path != '/' || !path_is_program(*path)) continue;
        struct resolved_path resolved = resolve_path(*path);
        out->unavailable =
            is_trustworthy(spec, &resolved)
                ? NULL
                : text_format(
                      "%s lies where a run could have replaced it; install it outside the writable grants",
                      *path);
        if (!out->unavailable) return resolved.path;
    }
    return NULL;
}

/* NULL if it does not answer as Sandlock. */
static const char *ask_version(const char *program) {
    char answer[64] = "";
    int ends[2];
    struct process child;
    struct error err;
    SCOPED_FD nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0 || pipe2(ends, O_CLOEXEC) < 0) return NULL;
    SCOPED_FD from = ends[0];
    bool started = spawn_service(program, (const char *[]){"sandlock", "--version", NULL}, nothing, ends[1],
                                 &child, &err);
    close(ends[1]);
    bool answered = started && poll(&(struct pollfd){from, POLLIN, 0}, 1, VERSION_MILLISECONDS) > 0 &&
                    read(from, answer, sizeof answer - 1) > 0;
    process_kill(&child);
    const char *version = answered ? text_after(answer, "sandlock ") : NULL;
    size_t length = version ? strspn(version, "0123456789.") : 0;
    return length ? text_slice(version, length) : NULL;
}

const char *sandlock_find(const struct spec *spec, struct capabilities *out) {
    const char *program = locate(spec, out), *version = program ? ask_version(program) : NULL;
    if (program && !version)
        out->unavailable = text_format(
            "%s does not answer --version as Sandlock does; name the real one in AA_SANDLOCK_BIN", program);
    if (!version) return NULL;
    out->provenance.version = version;
    out->provenance.source = program;
    out->provenance.conformant = text_after(version, TESTED_SERIES);
    PUSH(&out->facts, (struct fact){"program", program});
    PUSH(&out->facts, (struct fact){"version", version});
    return program;
}

const char *sandlock_launcher_path(void) { return install_path("libexec/aasm/aasm-launch-sandlock"); }

/* Sandlock lets a socket be reached if it may be written. It has no right to list a directory alone, and
 * fails on a missing path. */
static void add_rule(strings *argv, struct access_rule rule) {
    bool writes = rule.rights & (RIGHT_WRITE_FILE | RIGHT_RESOLVE_UNIX);
    if ((writes || rule.rights & RIGHT_READ_FILE) && access(rule.path, F_OK) == 0)
        PUSH(argv, text_format("--fs-%s=%s", writes ? "write" : "read", rule.path));
}

strings sandlock_command(const struct sandlock_options *options, const struct launch_plan *plan) {
    strings argv = {0};
    PUSH(&argv, options->program);
    PUSH(&argv, "run");
    EACH (rule, &plan->rules) add_rule(&argv, *rule);
    /* For the launcher. Its own Landlock rules take the terminals back from the program. */
    add_rule(&argv, (struct access_rule){sandlock_launcher_path(), RIGHTS_READ});
    add_rule(&argv, (struct access_rule){"/proc", RIGHTS_READ});
    if (plan->terminal_fds) add_rule(&argv, (struct access_rule){"/dev/ptmx", RIGHTS_DEVICE});
    if (plan->terminal_fds) add_rule(&argv, (struct access_rule){"/dev/pts", RIGHTS_DEVICE});
    /* With no scheme, a rule would open UDP too. */
    EACH (destination, &options->destinations) PUSH(&argv, text_format("--net-allow=tcp://%s", *destination));
    if (options->shares_network) PUSH(&argv, "--net-allow=*");
    if (options->shares_network) PUSH(&argv, "--net-allow-bind=*");
    /* Left out, it is 64 in some versions. The process that waits for init counts too. */
    uint64_t processes = options->max_processes && options->max_processes < MOST_PROCESSES
                             ? options->max_processes + 1
                             : MOST_PROCESSES;
    PUSH(&argv, text_format("--max-processes=%ju", (uintmax_t)processes));
    PUSH(&argv, "--clean-env");
    PUSH(&argv, "--");
    PUSH(&argv, sandlock_launcher_path());
    PUSH(&argv, NULL);
    return argv;
}
