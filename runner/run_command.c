/* The grammar of `aasm run` and `aasm-run`. */
#include "backends/backend.h"
#include "runner/commands.h"
#include "runner/query.h"
#include "runner/run.h"
#include "runner/say.h"

static const char usage[] =
    "Usage: aasm run [OPTIONS] exec [OPTIONS] -- PROGRAM [ARG...]\n"
    "       aasm-run [OPTIONS] [--] PROGRAM [ARG...]\n"
    "\n"
    "Runs PROGRAM and all that it starts inside a boundary. What is not granted is closed.\n"
    "Example: aasm run --profile workspace exec -- make test\n";

static const char statuses[] =
    "\nOptions that take a list can be repeated.\n"
    "Exit status: the program's, or 128+N for signal N; 123 with --fail-on-denial; 124 out of time;\n"
    "125 refused; 126 not executable; 127 not found; 2 usage error.\n";

static const char *const tools[] = {"claude", "claude-code", "codex", "windsurf", "windsurf-cascade", NULL};

static int misuse(const char *problem) {
    say("error: %s", problem);
    return STATUS_USAGE;
}

static const char *check_backend(const struct options *options) {
    strings ids = {0};
    if (!options->backend) return NULL;
    if (options->isolation == ISOLATION_NONE)
        return "--isolation none cannot be combined with --isolation-backend; drop one";
    for (const struct backend *const *backend = backends; *backend; backend++) PUSH(&ids, (*backend)->id);
    if (strings_contain(&ids, options->backend)) return NULL;
    return text_format("--isolation-backend: this release has no backend \"%s\"; it has: %s",
                       options->backend, strings_join(&ids, ", "));
}

int command_run(char **arguments, bool direct) {
    struct options options = options_defaults();
    struct error err;
    const char *unused = NULL;
    if (!options_parse(&options, FOR_RUN, &arguments)) return STATUS_USAGE;
    if (!direct && !options.help) {
        if (*arguments && words_find(tools, *arguments) >= 0)
            PUSH(&options.unsupported, text_format("the tool form \"aasm run %s\"", *arguments));
        else if (!*arguments || !text_equal(*arguments++, "exec"))
            return misuse("\"exec\" is missing; write: aasm run [OPTIONS] exec -- PROGRAM [ARG...]");
        else if (!options_parse(&options, FOR_RUN, &arguments))
            return STATUS_USAGE;
    }
    if (options.help) return print_text(text_format("%s%s%s", usage, options_help(FOR_RUN), statuses));
    if (*arguments && text_equal(*arguments, "--")) arguments++;
    if (!*arguments) return misuse("no program was given; put it after --");
    for (; *arguments; arguments++) PUSH(&options.invocation.argv, *arguments);
    const char *problem = check_backend(&options);
    if (problem) {
        say("error: refusing to launch: %s", problem);
        return STATUS_REFUSED;
    }
    if (options.jq && !query_run("", options.jq, &unused, &err)) return misuse(err.text);
    return run(&options);
}
