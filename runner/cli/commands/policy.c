/* aasm policy validate | show | init | learn */
#include "base/fd.h"
#include "base/format/json_write.h"
#include "base/path.h"
#include "policy/compose/cascade.h"
#include "policy/parse/load.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/help.h"
#include "runner/cli/commands/policy_learn.h"
#include "runner/cli/commands/policy_show.h"
#include "runner/cli/jq.h"
#include "runner/cli/options.h"
#include "runner/context.h"
#include "runner/live/saved_hosts.h"
#include "runner/log.h"

#include <fcntl.h>

static const char usage[] = "Checks, shows or writes a policy, which says what a job is granted.\n"
                            "\n"
                            "Usage: aasm policy COMMAND [OPTIONS]\n"
                            "  validate FILE|DIR...\tcheck policies, and list every error\n"
                            "  show\tprint each rule in effect, with its origin\n"
                            "  init [FILE]\tprint a starter policy, or write it to FILE\n"
                            "  learn [RUN_ID...]\tprint a policy that covers runs that had --learn\n";

static const char starter[] =
    "apiVersion: agent-assembly/v1\n"
    "kind: Policy\n"
    "metadata:\n"
    "  name: default\n"
    "spec:\n"
    "  # Build, test and commit in the working directory. Whatever is not granted is closed.\n"
    "  # ${TOOL} is what `aasm run claude` or another tool form needs, such as its API.\n"
    "  include: [workspace, \"${TOOL}\"]\n"
    "  filesystem:\n"
    "    read:\n"
    "      allow: []  # more to read, such as \"~/datasets\"\n"
    "      deny: []   # hidden whatever is granted, such as \"${WORKDIR}/.env\"\n"
    "    write:\n"
    "      allow: []    # more to write\n"
    "      protect: []  # read-only within a write grant\n"
    "  network:\n"
    "    allowlist: []  # hosts to reach, such as github.com or \"*.example.com:443\"\n"
    "  environment:\n"
    "    allow: [CI]  # variables to pass in; a name can end in *\n";

/* Adds what it finds to `all`, and frees the policy itself. */
static bool validate_one(const struct host_env *host_env, const char *path, struct diagnostics *all) {
    ARENA_SCOPE;
    struct diagnostics found = {0};
    struct loader loader = {.home = host_env->home, .cwd = host_env->cwd, .found = &found};
    documents tiers = {0};
    load_path(&loader, path, BY_OPERATOR, &tiers);
    cascade_check(&tiers, &found);
    EACH (error, &found.gateway_errors) diagnose_error(&found, NULL, "%s", *error);
    ARENA_USE(callers_arena);
    EACH (warning, &found.warnings) diagnose_warning(all, NULL, "%s", *warning);
    EACH (error, &found.errors) diagnose_error(all, NULL, "%s", *error);
    all->error_count += found.error_count - found.errors.count;
    return !found.error_count;
}

static int validate(struct options *options, const strings *paths) {
    struct diagnostics all = {0};
    struct buffer verdicts = {0};
    EACH (path, paths)
        if (validate_one(&options->host_env, *path, &all))
            buffer_printf(&verdicts, "Policy is valid: %s\n", text_printable(*path));
    struct json_object *root = json_object_new_object();
    json_set(root, "valid", json_object_new_boolean(!all.error_count));
    json_set(root, "errors", json_new_texts(&all.errors));
    json_set(root, "warnings", json_new_texts(&all.warnings));
    if (options->output != OUTPUT_JSON) log_diagnostics(&all);
    int status = jq_print(options, json_finish(root), buffer_text(&verdicts));
    return all.error_count ? STATUS_INVALID : status;
}

static int show(struct options *options) {
    struct diagnostics found = {0};
    struct policy policy;
    struct error err;
    if (!context_settle_workdir(&options->host_env, options->workdir, &err))
        diagnose_error(&found, NULL, "%s", err.text);
    bool composed =
        !found.error_count && policy_compose(&options->policy, &options->host_env, &policy, &found);
    if (composed && options->host_env.state) saved_hosts_apply(&options->host_env, &policy, &found);
    log_diagnostics(&found);
    if (!composed) return STATUS_INVALID;
    return jq_print(options, policy_show_json(&policy), policy_show_text(&policy));
}

static int init(const char *path) {
    if (!path) return print_text(starter);
    SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 && errno == ENOENT && mkdir(path_parent(path), 0700) == 0)
        fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd >= 0 && fd_write_all(fd, starter, strlen(starter)))
        return print_text(text_format("Wrote %s. Use it with --policy, or keep it as ~/.aasm/policy.yaml.\n",
                                      text_printable(path)));
    log_line("error: cannot write %s: %s%s", path, strerror(errno),
             errno == EEXIST ? "; choose another name, or remove it first" : "");
    if (fd >= 0) unlink(path);
    return STATUS_INVALID;
}

int command_policy(char **arguments) {
    enum { VALIDATE, SHOW, INIT, LEARN };
    static const char *const verbs[] = {"validate", "show", "init", "learn", NULL};
    struct options options = options_defaults();
    strings words = {0};
    int verb = *arguments ? words_find(verbs, *arguments) : -1;
    unsigned audience = verb == VALIDATE || verb == LEARN ? FOR_DATA : verb == INIT ? 0 : FOR_SHOW | FOR_DATA;
    if (!options_parse_among_words(&options, audience, arguments + (verb >= 0), &words)) return STATUS_USAGE;
    if (options.help) return help_print(usage, audience, "");
    if (verb == VALIDATE && words.count) return validate(&options, &words);
    if (verb == LEARN) return policy_learn(&options, &words);
    if (verb < 0) return help_unknown_command("aasm policy", words.count ? words.items[0] : NULL, verbs);
    EACH (word, &words) PUSH(&options.policy.files, *word);
    if (verb == SHOW) return show(&options);
    if (verb == INIT && words.count <= 1) return init(words.count ? words.items[0] : NULL);
    log_line("error: write: aasm policy %s", verb == INIT ? "init [FILE]" : "validate FILE|DIR...");
    return STATUS_USAGE;
}
