/* The grammar of `aasm run` and `aasm-run`. */
#include "runner/run/run.h"
#include "backends/backend.h"
#include "base/progress.h"
#include "policy/parse/load.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/help.h"
#include "runner/cli/jq.h"
#include "runner/log.h"

static const char usage[] = "Runs a program in a sandbox, where all that is not granted is closed.\n"
                            "  aasm run --profile workspace exec -- make test\n"
                            "\n"
                            "Usage:\n"
                            "  aasm run [OPTIONS] exec [OPTIONS] -- PROGRAM [ARG...]\n"
                            "  aasm run [OPTIONS] claude|codex|windsurf [ARG...]\n"
                            "  aasm-run [OPTIONS] [--] PROGRAM [ARG...]\n";

static const char closing[] = "Options that take a list can be repeated.\n"
                              "\n"
                              "Exit status, if it is not the program's own:\n"
                              "  2\tthe command line has an error\n"
                              "  122\ta transaction, report, summary or attestation was not written\n"
                              "  123\tsomething was refused, under --fail-on-denial\n"
                              "  124\tthe run's time was up\n"
                              "  125\taasm refused to start the program\n"
                              "  126, 127\tthe program is not executable, or was not found\n"
                              "  128+N\tsignal N ended the program\n"
                              "\n"
                              "aasm-run --install-to DIR copies the runner to a Kubernetes volume.\n";

static int usage_error(const char *problem) {
    log_line("error: %s", problem);
    return STATUS_USAGE;
}

static const char *check_backend(const struct options *options) {
    strings ids = {0};
    if (!options->backend) return NULL;
    if (options->isolation == ISOLATION_NONE)
        return "--isolation none cannot be combined with --isolation-backend; drop one";
    for (const struct backend *const *backend = backends; *backend; backend++) {
        if (text_equal((*backend)->id, options->backend) && options->isolation > ISOLATION_AUTO &&
            (*backend)->boundary != isolation_boundary(options->isolation))
            return text_format(
                "--isolation-backend %s has the boundary %s, and --isolation asks for another; drop one",
                options->backend, boundary_tokens[(*backend)->boundary]);
        PUSH(&ids, (*backend)->id);
    }
    if (strings_contain(&ids, options->backend)) return NULL;
    return text_format("--isolation-backend: this release has no backend \"%s\"; it has: %s",
                       options->backend, strings_join(&ids, ", "));
}

/* NULL, or what is wrong. */
static const char *read_tool(struct options *options, const char *name) {
    /* Agent Assembly's other names. */
    if (text_equal(name, "claude-code")) name = "claude";
    if (text_equal(name, "windsurf-cascade")) name = "windsurf";
    options->policy.tool = name;
    PUSH(&options->invocation.argv, name);
    return load_has_profile(options->host_env.home, name)
               ? NULL
               : text_format("\"exec\" is missing, and %s is not claude, codex, windsurf or a tool in "
                             "~/.aasm/profiles; "
                             "write: aasm run [OPTIONS] exec -- PROGRAM [ARG...]",
                             name);
}

/* Whether the next word can only be the value of an unknown option, and not a program with options of its
 * own. */
static bool is_stray_value(const struct options *options, char **words) {
    if (!*words || **words == '-' || text_equal(*words, "exec") ||
        load_has_profile(options->host_env.home, *words))
        return false;
    while (*words && !text_equal(*words, "--") && !text_equal(*words, "exec")) words++;
    return *words && text_equal(*words, "exec");
}

/* It goes on past an error, since a later --report, --summary or --workdir says what is now out of date. */
static bool read_options(struct options *options, char ***arguments, bool before_exec) {
    bool is_sound = true;
    while (!options_parse(options, FOR_RUN, arguments)) {
        is_sound = false;
        if (before_exec && is_stray_value(options, *arguments)) ++*arguments;
    }
    return is_sound;
}

/* Returns 0, or else an exit status. */
static int read_command(struct options *options, char **arguments, bool direct) {
    struct error err;
    const char *unused = NULL, *problem = NULL;
    if (!read_options(options, &arguments, !direct)) {
        if (!direct && *arguments && text_equal(*arguments++, "exec"))
            read_options(options, &arguments, false);
        return STATUS_USAGE;
    }
    if (!direct && !options->help) {
        const char *form = *arguments ? *arguments++ : "--";
        if (text_equal(form, "--"))
            return usage_error("\"exec\" is missing; write: aasm run [OPTIONS] exec -- PROGRAM [ARG...]");
        if (!text_equal(form, "exec") && (problem = read_tool(options, form))) return usage_error(problem);
        if (!options->policy.tool && !read_options(options, &arguments, false)) return STATUS_USAGE;
    }
    if (options->help) return 0;
    if (!options->policy.tool && *arguments && text_equal(*arguments, "--")) arguments++;
    for (; *arguments; arguments++) PUSH(&options->invocation.argv, *arguments);
    if (!options->invocation.argv.count) return usage_error("no program was given; put it after --");

    if ((problem = check_backend(options))) {
        log_line("error: refusing to launch: %s", problem);
        return STATUS_REFUSED;
    }
    return options->jq && !jq_run("", options->jq, &unused, &err) ? usage_error(err.text) : 0;
}

int command_run(char **arguments, bool direct) {
    struct options options = options_defaults();
    int status = read_command(&options, arguments, direct);
    if (status) return run_reject(&options, status);
    if (options.quiet) progress_silence();
    return options.help ? help_print(usage, FOR_RUN, closing) : run(&options);
}
