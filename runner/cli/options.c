#include "runner/cli/options.h"

#include "base/number.h"
#include "base/path.h"
#include "policy/parse/values.h"
#include "runner/context.h"
#include "runner/log.h"

#include <limits.h>
#include <stddef.h>

struct option;
/* Returns NULL, or what is wrong with the value. */
typedef const char *option_setter(struct options *options, const struct option *option, char *value);

struct option {
    const char *name, *argument, *help; /* a row with only `help` is a heading */
    unsigned audience;
    option_setter *set;
    size_t target; /* a list_id, a setting_id, or the offset of a field */
};

static void *field(struct options *options, const struct option *option) {
    return (char *)options + option->target;
}

static struct origin origin_of(const struct option *option) {
    return (struct origin){.author = BY_FLAG, .source = option->name};
}

static const char *set_true(struct options *options, const struct option *option, char *value) {
    (void)value;
    *(bool *)field(options, option) = true;
    return NULL;
}

static const char *set_text(struct options *options, const struct option *option, char *value) {
    *(const char **)field(options, option) = value;
    return NULL;
}

static const char *add_text(struct options *options, const struct option *option, char *value) {
    PUSH((strings *)field(options, option), value);
    return NULL;
}

static const char *add_path(struct options *options, const struct option *option, char *value) {
    enum list_id id = (enum list_id)option->target;
    const char *path = host_env_path(&options->host_env, options->host_env.cwd, value), *written = value;
    struct rule rule = {.text = path, .origin = origin_of(option)};
    if (!path) return "~ needs a home directory; set HOME";
    /* Hints offer real paths, in whose directories no character is a wildcard. That can only lift less. */
    if (id == LIST_UNPROTECT && S_ISDIR(resolve_path(path_parent(path)).mode)) written = path_name(path);
    const char *problem = list_takes_patterns(id) ? pattern_problem(written) : NULL;
    /* A `*` in the name of the working directory is no wildcard. */
    if (list_takes_patterns(id)) rule.pattern.glob = pattern_split(path_join("/", written)).glob;
    if (problem) return problem;
    document_add(&options->policy.flags, id, rule);
    /* A job that starts in a subdirectory is granted the whole project. */
    rule.text = text_format("${PROJECT}/%s", value);
    if (id == LIST_READ_DENY && text_after(value, "**/") && !path_has_dotdot(value))
        document_add(&options->policy.flags, id, rule);
    return NULL;
}

static const char *add_rule(struct options *options, const struct option *option, enum list_id id,
                            const char *text, const char *value) {
    struct rule rule = {.value = value, .origin = origin_of(option)};
    const char *problem = value_parse_entry(id, text, &rule);
    if (!problem) document_add(&options->policy.flags, id, rule);
    if (!problem && rule.request) document_allow_ruled_host(&options->policy.flags, &rule);
    return problem;
}

static const char *add_entry(struct options *options, const struct option *option, char *value) {
    return add_rule(options, option, (enum list_id)option->target, value, NULL);
}

static const char *add_network(struct options *options, const struct option *option, char *value) {
    document_close_network(&options->policy.flags, origin_of(option));
    const char *colon = strchr(value, ':');
    if (option->target != LIST_PINS) return add_entry(options, option, value);
    return colon ? add_rule(options, option, LIST_PINS, text_slice(value, (size_t)(colon - value)), colon + 1)
                 : "write NAME:ADDRESS";
}

static const char *add_git_fetch(struct options *options, const struct option *option, char *value) {
    return strchr(value, '#')
               ? "a fetch takes the whole repository; leave out #BRANCH, or use --allow-git-push"
               : add_network(options, option, value);
}

static const char *add_git_push(struct options *options, const struct option *option, char *value) {
    return strchr(value, '#') ? add_network(options, option, value)
                              : "name the branch, as in 'HOST/REPO#main'; #** is every branch";
}

static const char *add_variable(struct options *options, const struct option *option, char *value) {
    char *equals = strchr(value, '=');
    if (!equals) return add_rule(options, option, LIST_ENV, value, NULL);
    const char *name = text_slice(value, (size_t)(equals - value)),
               *content = text_slice(equals + 1, strlen(equals + 1));
    explicit_bzero(equals + 1, strlen(content));
    return add_rule(options, option, LIST_ENV_SET, name, content);
}

static const char *set_undo(struct options *options, const struct option *option, char *value) {
    (void)value;
    options->invocation.undo = (enum undo_choice)option->target;
    return NULL;
}

static const char *set_ask(struct options *options, const struct option *option, char *value) {
    (void)value;
    document_tighten(&options->policy.flags, SETTING_ASK, &(struct setting){true, true, origin_of(option)});
    return NULL;
}

static const char *set_ceiling(struct options *options, const struct option *option, char *value) {
    enum setting_id id = (enum setting_id)option->target;
    struct setting setting = {.stated = true, .origin = origin_of(option)};
    const char *problem = value_parse_setting(id, value, &setting.value);
    if (!problem) document_tighten(&options->policy.flags, id, &setting);
    return problem;
}

static const char *set_amount(struct options *options, const struct option *option, char *value) {
    struct amount *amount = field(options, option);
    amount->given = true;
    if (text_equal(option->argument, "TIME"))
        return number_parse_duration(value, &amount->value) ? NULL : "give a time, such as 12h or 30d";
    return number_parse(value, UINT32_MAX, &amount->value) ? NULL : "give a whole number";
}

static const char *keep_fd(struct options *options, const struct option *option, char *value) {
    uint64_t fd = 0;
    (void)option;
    if (!number_parse(value, INT_MAX, &fd)) return "give a descriptor's number";
    if (fd > 2) PUSH(&options->invocation.kept_fds, (int)fd);
    return NULL;
}

static const char *set_user(struct options *options, const struct option *option, char *value) {
    uint64_t uid = 0, gid = 0;
    const char *colon = strchrnul(value, ':');
    (void)option;
    if (!number_parse(text_slice(value, (size_t)(colon - value)), UINT32_MAX - 1, &uid) ||
        (*colon && !number_parse(colon + 1, UINT32_MAX - 1, &gid)))
        return "give numbers, as UID or UID:GID";
    options->invocation.account =
        (struct account){(uid_t)uid, *colon ? (gid_t)gid : context_group_of((uid_t)uid), true};
    return NULL;
}

static const char *set_proxy(struct options *options, const struct option *option, char *value) {
    struct endpoint *proxy = &options->invocation.proxy;
    const char *port = text_after(value, "localhost:"),
               *text = port ? text_format("127.0.0.1:%s", port) : value;
    (void)option;
    return endpoint_parse(text, strlen(text), 0, proxy) && !*proxy->name && proxy->port
               ? NULL
               : "give an address and a port, as in 127.0.0.1:8899";
}

/* The choices are the ones that the help shows, and the field is an enum in the same order. */
static const char *choose(const struct option *option, const char *value, int *out) {
    strings choices = text_split(option->argument, '|');
    PUSH(&choices, NULL);
    return value_parse_choice(choices.items, value, out);
}

static const char *set_choice(struct options *options, const struct option *option, char *value) {
    return choose(option, value, field(options, option));
}

static const char *set_json(struct options *options, const struct option *option, char *value) {
    (void)option;
    options->output = OUTPUT_JSON;
    if (value) options->jq = value;
    return NULL;
}

static const char *set_mode(struct options *options, const struct option *option, char *value) {
    int index = 0;
    options->invocation.enforcement_mode = !value ? "observe" : text_equal(value, "enforce") ? NULL : value;
    return value ? choose(option, value, &index) : NULL;
}

static const char *take_no_action(struct options *options, const struct option *option, char *value) {
    (void)options, (void)option, (void)value;
    return NULL;
}

#define AT(member) offsetof(struct options, member)
#define POLICY (FOR_RUN | FOR_SHOW)

/* clang-format off */
static const struct option table[] = {
    {.help = "Policy"},
    {"--policy", "FILE|DIR", "use this policy, not $AA_POLICY or ~/.aasm", POLICY, add_text, AT(policy.files)},
    {"--profile", "NAME", "add a profile: workspace, ci, npm, pypi, crates, go, maven, github, or your own", POLICY, add_text, AT(policy.profiles)},
    {.help = "Files"},
    {"--read", "PATH", "let the job read and execute what is there", POLICY, add_path, LIST_READ},
    {"--write", "PATH", "let the job read and write there", POLICY, add_path, LIST_WRITE},
    {"--deny", "PATH", "deny this, whatever is granted; * and ** are wildcards", POLICY, add_path, LIST_READ_DENY},
    {"--unprotect", "PATH", "lift a profile's protection of this path", POLICY, add_path, LIST_UNPROTECT},
    {"--unix-socket", "PATH", "grant connecting to one socket", POLICY, add_path, LIST_SOCKETS},
    {"--workdir", "DIR", "start the program here", POLICY, set_text, AT(workdir)},
    {.help = "Network"},
    {"--allow-host", "HOST[:PORT]", "allow a server: a name, '*.name', '*' or an address", POLICY, add_network, LIST_HOSTS},
    {"--allow-http", "'METHOD[,METHOD] HOST[:PORT]/PATH'", "allow HOST, and only such requests to it; * and ** are wildcards", POLICY, add_network, LIST_HTTP},
    {"--allow-git-fetch", "HOST[:PORT]/REPO", "allow HOST, and only fetching this repository over HTTPS", POLICY, add_git_fetch, LIST_GIT},
    {"--allow-git-push", "'HOST[:PORT]/REPO#BRANCH'", "allow fetching, and pushing this branch", POLICY, add_git_push, LIST_GIT},
    {"--ask", NULL, "ask on the terminal before refusing a host", POLICY, set_ask, 0},
    {"--add-host", "NAME:ADDRESS", "pin an allowed name to an address", POLICY, add_network, LIST_PINS},
    {"--host-port", "PORT", "reach a service on the host's loopback, as localhost", POLICY, add_network, LIST_HOST_PORTS},
    {"--publish", "[HOSTPORT:]PORT", "serve a port of the job on the host's loopback", POLICY, add_network, LIST_PUBLISH},
    {"--proxy", "ADDR:PORT", "reach only this standalone aa-proxy, and leave the rules to it", FOR_RUN, set_proxy, 0},
    {"--no-proxy", NULL, "no network; or with an allowlist of '*', the host's own", FOR_RUN, set_true, AT(invocation.no_proxy)},
    {.help = "Environment and secrets"},
    {"--env", "NAME[=VALUE]", "pass or set an environment variable", POLICY, add_variable, 0},
    {"--credential", "NAME@HOST[:PORT]", "allow HOST, and send it $NAME, hidden from the job", POLICY, add_entry, LIST_BROKERED},
    {"--keep-fd", "N", "leave a descriptor open", FOR_RUN, keep_fd, 0},
    {"--user", "UID[:GID]", "run as another user (root only)", FOR_RUN, set_user, 0},
    {.help = "Ceilings (sizes as 512M or 2G, times as 90s or 10m)"},
    {"--max-memory-bytes", "SIZE", "the job's memory, swap included", POLICY, set_ceiling, SETTING_MEMORY},
    {"--max-pids", "N", "its processes and threads", POLICY, set_ceiling, SETTING_PIDS},
    {"--max-cpus", "N", "its CPU rate, as 2 or 0.5", POLICY, set_ceiling, SETTING_CPUS},
    {"--max-cpu-seconds", "TIME", "its CPU time, after which it is killed", POLICY, set_ceiling, SETTING_CPU_SECONDS},
    {"--max-wall-clock-seconds", "TIME", "elapsed time; then SIGTERM, a kill, and exit 124", POLICY, set_ceiling, SETTING_WALL_CLOCK},
    {"--max-tmp-bytes", "SIZE", "its private /tmp, /dev/shm and home together", POLICY, set_ceiling, SETTING_TMP_BYTES},
    {"--max-open-files", "N", "each process's descriptors", POLICY, set_ceiling, SETTING_OPEN_FILES},
    {"--max-file-size-bytes", "SIZE", "the size of each file that it writes", POLICY, set_ceiling, SETTING_FILE_SIZE},
    {.help = "Isolation"},
    {"--isolation", "auto|process|userspace-kernel|microvm|none", "the kind of boundary (default auto)", FOR_RUN, set_choice, AT(isolation)},
    {"--isolation-backend", "ID", "use this backend, or refuse", FOR_RUN, set_text, AT(backend)},
    {"--vm-emulate", NULL, "let microvm run without hardware virtualisation, and so without its isolation", FOR_RUN, set_true, AT(invocation.vm_emulate)},
    {"--allow-degraded", "DOMAIN", "run even if this domain cannot be enforced", POLICY, add_entry, LIST_DEGRADED},
    {.help = "A run that is going on"},
    {"--run", "RUN_ID", "act on this run, and not on this project's", FOR_LIVE, set_text, AT(run_id)},
    {"--for", "TIME", "only for this long, as 90s or 10m", FOR_ALLOW, set_amount, AT(duration)},
    {"--save", NULL, "also in later runs in the project", FOR_ALLOW, set_true, AT(save)},
    {"--follow", NULL, "go on printing until the run ends", FOR_LOGS, set_true, AT(follow)},
    {"--time", "TIME", "how long to wait before the kill (default 10s)", FOR_STOP, set_amount, AT(grace)},
    {.help = "Receipts"},
    {"--here", NULL, "only this project's runs, among the latest 1,000", FOR_LIST, set_true, AT(here)},
    {"--limit", "N", "how many runs or denials (default 20)", FOR_LIST | FOR_SUMMARY, set_amount, AT(limit)},
    {"--path", "FILE", "read this receipt", FOR_INSPECT, set_text, AT(path)},
    {"--re-evaluate", NULL, "has no effect, as the seal and the rules are always checked", FOR_INSPECT, take_no_action, 0},
    {"--key", "PUBLIC.pem", "also fail unless this key signed it", FOR_VERIFY | FOR_SUMMARY, set_text, AT(key)},
    {"--allow-unfinished", NULL, "pass a run whose end was not observed", FOR_VERIFY | FOR_SUMMARY, set_true, AT(allow_unfinished)},
    {"--require", "FILTER", "also fail unless this jq filter is true", FOR_VERIFY, add_text, AT(requirements)},
    {"--older-than", "TIME", "remove those older than this, as 30d", FOR_PRUNE, set_amount, AT(older_than)},
    {"--keep", "N", "keep the latest N; alone, remove all others", FOR_PRUNE, set_amount, AT(keep)},
    {.help = "Changes to the project"},
    {"--undoable", NULL, "keep what aasm undo needs (default for agents)", FOR_RUN, set_undo, UNDO_ON},
    {"--no-undo", NULL, "keep nothing for undo, whatever the policy says", FOR_RUN, set_undo, UNDO_OFF},
    {"--max-undo-bytes", "SIZE", "what is kept for undo, in all (default 4G)", POLICY, set_ceiling, SETTING_UNDO_BYTES},
    {"--workspace-tx", NULL, "stage every change, and apply all if the program exits 0", FOR_RUN, set_true, AT(invocation.transaction.commits)},
    {"--review", NULL, "stage every change, and hold it for aasm apply", FOR_RUN, set_true, AT(invocation.transaction.reviews)},
    {"--workspace-tx-exclude", "PATH", "leave this relative path out of the stage, and apply nothing there", FOR_RUN, add_text, AT(invocation.transaction.excluded)},
    {"--workspace-tx-protect", "PATH", "a change at or beneath this relative path needs approval", FOR_RUN, add_text, AT(invocation.transaction.protected)},
    {"--workspace-tx-approve", NULL, "give that approval in advance", FOR_RUN, set_true, AT(invocation.transaction.approved)},
    {"--skip-conflicts", NULL, "leave out the paths that are conflicts, and change the rest", FOR_APPLY | FOR_UNDO, set_true, AT(skip_conflicts)},
    {"--stat", NULL, "print a line for each file, and not the patch", FOR_DIFF, set_true, AT(stat)},
    {"--protected", NULL, "write protected paths too, which the host may then run", FOR_APPLY, set_true, AT(protected_too)},
    {.help = "Output"},
    {"--dry-run", NULL, "show what the job could do, and start nothing", FOR_RUN, set_true, AT(dry_run)},
    {"--report", "FILE", "save the report after the run", FOR_RUN, set_text, AT(report)},
    {"--summary", "FILE", "save a few lines on the run and its receipt, as for a pod's termination message", FOR_RUN, set_text, AT(summary)},
    {"--events", "FILE", "also append the events there as they happen, as JSON lines", FOR_RUN, set_text, AT(events)},
    {"--sign-key", "PRIVATE.pem", "sign an attestation of the receipt, with an Ed25519 or P-256 key", FOR_RUN, set_text, AT(sign_key)},
    {"--output", "text|kv|json", "the report's format", FOR_RUN, set_choice, AT(output)},
    {"--markdown", NULL, "print Markdown, with a table of the domains", FOR_EXPLAIN, set_true, AT(markdown)},
    {"--json", NULL, "print JSON", FOR_RUN | FOR_DATA, set_json, 0},
    {"--jq", "FILTER", "print JSON through a jq filter", FOR_RUN | FOR_DATA, set_json, 0},
    {"--trace", "off|denials|all", "what the shim records for aasm explain (default denials)", FOR_RUN, set_choice, AT(invocation.trace)},
    {"--learn", NULL, "record what the job uses, for aasm policy learn; it grants nothing", FOR_RUN, set_true, AT(invocation.learn)},
    {"--fail-on-denial", NULL, "exit 123, not 0, if a protected or denied path, a connection, a name or a system call was refused", FOR_RUN, set_true, AT(invocation.fail_on_denial)},
    {"--quiet", NULL, "leave out hints, denials and progress; a refused or degraded launch is still said", FOR_RUN, set_true, AT(quiet)},
    {"--help", NULL, "print this help", FOR_ALL, set_true, AT(help)},
    {.help = "Identity (asserted, never verified)"},
    {"--agent-id", "ID", "the agent (default: a new UUID)", FOR_RUN, set_text, AT(invocation.identity.agent_id)},
    {"--team-id", "ID", "its team", FOR_RUN, set_text, AT(invocation.identity.team_id)},
    {"--root-agent", "ID", "the agent that started it", FOR_RUN, set_text, AT(invocation.identity.root_agent)},
    {.help = "Accepted for Agent Assembly's sake (these never relax the boundary)"},
    {"--governance-level", "LEVEL", "has no effect", FOR_RUN, take_no_action, 0},
    {"--enforcement-mode", "enforce|observe|disabled", "sets AA_ENFORCEMENT_MODE", FOR_RUN, set_mode, 0},
    {"--observe", NULL, "the same as --enforcement-mode observe", FOR_RUN, set_mode, 0},
};
/* clang-format on */

static bool applies(const struct option *option, unsigned audience) {
    return option->audience & (audience | FOR_ALL);
}

struct options options_defaults(void) {
    return (struct options){
        .host_env = context_host_env(),
        .invocation = {.account = context_account(), .trace = TRACE_DENIALS},
        .isolation = ISOLATION_DEFAULT,
        .output = OUTPUT_DEFAULT,
    };
}

static const char *long_form(const char *name) {
    static const char *const forms[][2] = {{"-h", "--help"}, {"-f", "--follow"}, {"-t", "--time"}};
    for (size_t i = 0; i < COUNT(forms); i++)
        if (text_equal(name, forms[i][0])) return forms[i][1];
    return name;
}

static const struct option *find_option(const char *name, unsigned audience) {
    strings names = {0};
    for (const struct option *option = table; option < table + COUNT(table); option++) {
        if (!applies(option, audience)) continue;
        if (text_equal(option->name, long_form(name))) return option;
        PUSH(&names, option->name);
    }
    PUSH(&names, NULL);
    const char *meant = words_misspelt(names.items, name);
    if (meant)
        log_line("error: unknown option %s; did you mean %s?", name, meant);
    else
        log_line("error: unknown option %s; --help lists the options", name);
    return NULL;
}

bool options_parse(struct options *options, unsigned audience, char ***at) {
    while (**at && ***at == '-' && (**at)[1] && !text_equal(**at, "--")) {
        char *word = *(*at)++, *equals = strchrnul(word, '='), *value = *equals ? equals + 1 : NULL;
        const struct option *option = find_option(text_slice(word, (size_t)(equals - word)), audience);
        if (!option) return false;
        if (option->argument && !value && **at && !text_after(**at, "--")) value = *(*at)++;
        const char *problem = NULL;
        if (option->argument && (!value || !*value))
            problem = text_format("it needs a value: %s %s", option->name, option->argument);
        else
            problem = !option->argument && value ? "it takes no value" : option->set(options, option, value);
        if (problem) {
            log_line("error: %s: %s", option->name, problem);
            return false;
        }
    }
    return true;
}

bool options_parse_among_words(struct options *options, unsigned audience, char **arguments, strings *words) {
    while (*arguments) {
        if (!options_parse(options, audience, &arguments)) return false;
        if (*arguments && text_equal(*arguments, "--"))
            while (*++arguments) PUSH(words, *arguments);
        if (*arguments) PUSH(words, *arguments++);
    }
    return true;
}

static void add_help_row(struct buffer *out, const struct option *option) {
    buffer_printf(out, "  %s%s%s\t%s\n", option->name, option->argument ? " " : "",
                  option->argument ? option->argument : "", option->help);
}

const char *options_help(unsigned audience) {
    struct buffer help = {0};
    const bool has_groups = audience & POLICY;
    const char *heading = "Options";
    for (const struct option *option = table; option < table + COUNT(table); option++) {
        if (!option->name && has_groups) heading = option->help;
        if (!applies(option, audience)) continue;
        if (heading) buffer_printf(&help, "\n%s:\n", heading);
        heading = NULL;
        add_help_row(&help, option);
    }
    return buffer_text(&help);
}

const char *options_common_help(unsigned audience) {
    static const char *const common[] = {"--policy",     "--profile", "--read",       "--write",
                                         "--allow-host", "--env",     "--credential", "--undoable",
                                         "--dry-run",    NULL};
    struct buffer help = {0};
    buffer_printf(&help, "\nCommon options:\n");
    for (const struct option *option = table; option < table + COUNT(table); option++)
        if (applies(option, audience) && words_find(common, option->name) >= 0) add_help_row(&help, option);
    return buffer_text(&help);
}
