#include "backends/sandlock/program.h"

#include "backends/common/external_program.h"
#include "base/fd.h"
#include "base/os/install.h"
#include "base/os/landlock.h"

#define TESTED_SERIES "0.9."

enum { MOST_PROCESSES = 4 << 20 };

static const struct external_program sandlock = {
    "sandlock", "AA_SANDLOCK_BIN", NULL, "it is optional, and \"cargo install sandlock-cli\" builds it"};

const char *sandlock_find(const struct spec *spec, struct capabilities *out) {
    const char *program = external_program_find(&sandlock, spec, &out->unavailable),
               *version = program ? external_program_version(program, "sandlock ") : NULL;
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
