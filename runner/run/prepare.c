#include "runner/run/prepare.h"

#include "netns/broker_discovery.h"
#include "policy/lower/lower.h"
#include "policy/rules.h"
#include "runner/context.h"
#include "runner/log.h"
#include "runner/run/cache.h"
#include "runner/run/descriptors.h"
#include "runner/run/tool_state.h"
#include "runner/state.h"
#include "runner/supervisor/terminal.h"

#include <unistd.h>

bool run_check_request(struct run *run) {
    struct options *options = run->options;
    struct invocation *invocation = &options->invocation;
    struct error err;
    if (!context_mint_identity(&invocation->identity, options->dry_run, &err))
        return run_refuse(run, REASON_SETUP, err.text);
    if (options->isolation != ISOLATION_NONE) invocation->terminal_fds = terminal_find();
    run->spec.invocation = *invocation;
    EACH (name, &options->unsupported)
        run_refuse(run, REASON_UNSUPPORTED, text_format("%s is unsupported in this release", *name));
    if (invocation->account.switched && geteuid() != 0)
        run_refuse(run, REASON_SETUP, "--user needs root; leave it out to run as yourself");
    if (!context_settle_workdir(&options->host_env, options->workdir, &err) ||
        !descriptors_check(invocation, &run->report.descriptors, &err))
        run_refuse(run, REASON_SETUP, err.text);
    return !run->report.plan.refusals.count;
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
        return;
    }
    if (options->host_link)
        policy->secrets = options->host_link->secrets;
    else
        broker_discovery_fetch(&options->invocation.proxy, &policy->secrets, found);
    /* Root certificates are needed only for hosts that are not brokered, and an image may have none. */
    if (policy->secrets.found.count)
        secrets_fetch_roots(&options->host_env, &policy->secrets, NEW(struct diagnostics));
}

bool run_build_spec(struct run *run) {
    struct options *options = run->options;
    struct policy *policy = &run->policy;
    struct diagnostics found = {0};
    /* First, because the state directory has to exist in order to be masked. */
    run->has_state = !options->dry_run && state_prepare(&options->host_env);
    options->policy.may_be_absent = options->isolation == ISOLATION_NONE;
    bool lowered = policy_compose(&options->policy, &options->host_env, policy, &found);
    if (lowered) fetch_secrets(run, &found);
    if (lowered && policy->tool && !find_tool(run)) return false;
    if (!lowered || !policy_lower(policy, &options->host_env, &options->invocation,
                                  state_paths(&options->host_env, &options->invocation.account, policy->tool),
                                  &run->spec, &found)) {
        EACH (error, &found.errors) run_refuse(run, REASON_POLICY, *error);
        return false;
    }
    run->report.sources = policy->sources;
    if (!options->quiet)
        EACH (warning, &run->spec.warnings) log_line("warning: %s", *warning);
    if (!options->quiet) announce_project(run);
    if (!run->has_state && !options->dry_run) run->spec.files.held = NULL;
    cache_prepare(run);
    if (!tool_state_prepare(run)) return false;
    struct error err;
    return descriptors_check_reach(&run->spec, &err) || run_refuse(run, REASON_SETUP, err.text);
}

static bool open_output(struct run *run, const char *option, const char *given, struct report_file *file) {
    const struct host_env *host_env = &run->options->host_env;
    struct error err;
    if (!given) return true;
    const char *path = host_env_path(host_env, host_env->cwd, given);
    return report_file_open(file, option, path ? path : given, &run->spec.files, &err) ||
           run_refuse(run, REASON_SETUP, err.text);
}

bool run_open_outputs(struct run *run) {
    bool report = open_output(run, "--report", run->options->report, &run->file),
         summary = open_output(run, "--summary", run->options->summary, &run->summary);
    return report && summary;
}
