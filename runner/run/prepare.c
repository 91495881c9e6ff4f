#include "runner/run/prepare.h"

#include "base/path.h"
#include "netns/broker_discovery.h"
#include "policy/compose/resolve.h"
#include "policy/lower/lower.h"
#include "policy/rules.h"
#include "runner/context.h"
#include "runner/live/leases.h"
#include "runner/live/saved_hosts.h"
#include "runner/log.h"
#include "runner/run/cache.h"
#include "runner/run/descriptors.h"
#include "runner/run/record.h"
#include "runner/run/tool_state.h"
#include "runner/state.h"
#include "runner/supervisor/terminal.h"

#include <limits.h>
#include <unistd.h>

bool run_check_request(struct run *run) {
    struct options *options = run->options;
    struct invocation *invocation = &options->invocation;
    struct error err;
    if (!context_mint_identity(&invocation->identity, options->dry_run, &err))
        return run_refuse(run, REASON_SETUP, err.text);
    if (options->isolation != ISOLATION_NONE) invocation->terminal_fds = terminal_find();
    run->spec.invocation = *invocation;
    if (invocation->account.switched && geteuid() != 0)
        run_refuse(run, REASON_SETUP, "--user needs root; leave it out to run as yourself");
    if (!context_settle_workdir(&options->host_env, options->workdir, &err) ||
        !descriptors_check(invocation, &run->report.descriptors, &err))
        run_refuse(run, REASON_SETUP, err.text);
    return !run->report.plan.refusals.count;
}

static const char *path_of(const struct run *run, const char *given) {
    const struct host_env *host_env = &run->options->host_env;
    const char *path = host_env_path(host_env, host_env->cwd, given);
    return path ? path : given;
}

bool run_supersede_earlier(struct run *run) {
    struct options *options = run->options;
    struct host_env *host_env = &options->host_env;
    struct error err;
    if (options->report) report_file_clear(path_of(run, options->report));
    if (options->summary) report_file_clear(path_of(run, options->summary));
    if (options->dry_run) return true;
    if (!S_ISDIR(host_env->workdir.mode) && !context_settle_workdir(host_env, NULL, &err)) return false;
    /* Before the policy is read, because the state directory has to exist in order to be masked. */
    run->has_state = state_prepare(host_env);
    return record_note_launch(run);
}

static bool is_open_as(int fd, const struct stat *file) {
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

static bool load_key(struct run *run, struct error *err) {
    struct options *options = run->options;
    const char *path = path_of(run, options->sign_key);
    if (options->isolation == ISOLATION_NONE)
        return error_set(err, 0, "--isolation none leaves no receipt to sign; drop one");
    if (!(run->key = signature_load_key(path, true, err))) return false;
    if (!S_ISREG(run->key->file.st_mode)) return true;
    bool is_passed = is_open_as(STDIN_FILENO, &run->key->file);
    EACH (fd, &options->invocation.kept_fds) is_passed |= is_open_as(*fd, &run->key->file);
    if (is_passed)
        return error_set(err, 0,
                         "the program would get a descriptor of it; name the file, and do not redirect it");
    char real[PATH_MAX];
    if (realpath(path, real)) PUSH(&options->host_env.masked, path_clean(real));
    return true;
}

static void note_other_proxy(struct run *run) {
    const struct host_link *link = run->options->host_link;
    char text[ENDPOINT_TEXT_SIZE];
    if (link && run->spec.network.mode == NETWORK_PROXIED && link->proxy->channel < 0)
        run->report.other_proxy = "the container's proxy, which tells only its entrypoint";
    if (run->spec.network.mode == NETWORK_DELEGATED)
        run->report.other_proxy = text_format("the proxy at %s, which has its own log",
                                              endpoint_text(&run->spec.invocation.proxy, text));
}

static void announce_project(const struct run *run) {
    const char *project = host_env_project(&run->options->host_env);
    const struct rule *grant = rules_find(&run->spec.files.write, project);
    if (grant && grant->implicit && !text_equal(project, run->spec.workdir.path))
        log_line("granting the whole work tree, %s; --workdir . grants only this directory", project);
}

static bool find_tool(struct run *run) {
    const struct tool *tool = run->policy.tool;
    run->tool_missing = !run->policy.program;
    if (run->tool_missing) return run_refuse(run, REASON_SETUP, tool_missing(tool, &run->options->host_env));
    if (tool->untested && !run->options->quiet)
        log_line("warning: the profile %s is untested: it has not been run against the real program",
                 tool->name);
    return true;
}

static void fetch_secrets(struct run *run, struct diagnostics *found) {
    struct policy *policy = &run->policy;
    const struct options *options = run->options;
    if (!options->host_link && !options->invocation.proxy.port) {
        secrets_fetch(policy->effective, &options->host_env, &policy->secrets, found);
        if (policy->tool && policy->tool->login.oauth && !policy->secrets.found.count &&
            !options->invocation.no_proxy && options->isolation != ISOLATION_NONE)
            secrets_fetch_roots(&options->host_env, &policy->secrets, found);
        return;
    }
    if (options->host_link)
        policy->secrets = options->host_link->secrets;
    else
        broker_discovery_fetch(&options->invocation.proxy, &policy->secrets, found);
    /* Root certificates are needed only for hosts that are not intercepted, and an image may have none. */
    if (policy->secrets.found.count || (policy->secrets.authority && *policy->secrets.authority))
        secrets_fetch_roots(&options->host_env, &policy->secrets, NEW(struct diagnostics));
}

/* They would have no effect without a proxy of the run's own. */
static void add_saved_hosts(struct run *run) {
    const struct options *options = run->options;
    struct diagnostics found = {0};
    if (!options->host_env.state || options->host_link || options->isolation == ISOLATION_NONE ||
        options->invocation.no_proxy || options->invocation.proxy.port)
        return;
    saved_hosts_apply(&options->host_env, &run->policy, &found);
    if (!options->quiet) log_diagnostics(&found);
}

bool run_build_spec(struct run *run) {
    struct options *options = run->options;
    struct policy *policy = &run->policy;
    struct diagnostics found = {0};
    struct error err;
    if (options->sign_key && !load_key(run, &err))
        return run_refuse(run, REASON_SETUP,
                          text_format("--sign-key %s: %s", signature_key_name(options->sign_key), err.text));
    options->policy.may_be_absent = options->isolation == ISOLATION_NONE;
    bool lowered = policy_compose(&options->policy, &options->host_env, policy, &found);
    if (lowered) add_saved_hosts(run);
    if (lowered) fetch_secrets(run, &found);
    if (lowered && policy->tool && !find_tool(run)) return false;
    if (!lowered || !policy_lower(policy, &options->host_env, &options->invocation,
                                  state_paths(&options->host_env, &options->invocation.account, policy->tool),
                                  &run->spec, &found)) {
        EACH (error, &found.errors) run_refuse(run, REASON_POLICY, *error);
        return false;
    }
    run->report.sources = policy->sources;
    if (!run_leases_admit(run)) return false;
    EACH (error, &found.gateway_errors) PUSH(&run->spec.warnings, *error);
    if (!options->quiet)
        EACH (warning, &run->spec.warnings) log_line("warning: %s", *warning);
    if (!options->quiet) announce_project(run);
    if (!run->has_state && !options->dry_run) run->spec.files.held = run->spec.files.recording.state = NULL;
    cache_prepare(run);
    note_other_proxy(run);
    if (!tool_state_prepare(run)) return false;
    return descriptors_check_reach(&run->spec, &err) || run_refuse(run, REASON_SETUP, err.text);
}

/* Otherwise the job could edit the file, or leave one of its own that stays if aasm is killed. It may still
 * write to its own output. */
static void guard_output(struct run *run, const char *option, const char *path) {
    struct file_spec *files = &run->spec.files;
    struct stat status;
    char real[PATH_MAX];
    if (stat(path, &status) == 0 &&
        (S_ISCHR(status.st_mode) || is_open_as(STDOUT_FILENO, &status) || is_open_as(STDERR_FILENO, &status)))
        return;
    const struct resolved_path place = resolve_path(realpath(path, real) ? real : path);
    if (!rules_holding(&files->write, place.path)) return;
    resolve_restriction(&files->outputs, place.path, (struct origin){BY_AASM, .source = option});
    rules_normalise(&files->outputs);
}

static bool open_output(struct run *run, const char *option, const char *given, struct report_file *file) {
    struct error err;
    if (!given) return true;
    if (!report_file_open(file, option, path_of(run, given), &run->spec.files, &err))
        return run_refuse(run, REASON_SETUP, err.text);
    guard_output(run, option, file->path);
    return true;
}

bool run_open_outputs(struct run *run) {
    bool report = open_output(run, "--report", run->options->report, &run->file),
         summary = open_output(run, "--summary", run->options->summary, &run->summary);
    return report && summary;
}

bool run_open_events(struct run *run) {
    const struct options *options = run->options;
    struct error err;
    if (!options->events || options->dry_run) return true;
    if (options->isolation == ISOLATION_NONE)
        return run_refuse(run, REASON_SETUP, "--events: --isolation none has no events; drop one");
    if (!event_stream_open(&run->events, path_of(run, options->events), &run->spec.files, &err))
        return run_refuse(run, REASON_SETUP, err.text);
    guard_output(run, "--events", run->events.path);
    return true;
}
