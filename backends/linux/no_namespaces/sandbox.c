#include "backends/linux/no_namespaces/sandbox.h"

#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/no_namespaces/unenforceable.h"
#include "backends/linux/rights.h"
#include "backends/linux/seccomp/filters.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/lower/environment.h"

#include <fcntl.h>

#define SHIM_NAME "not-libasan.so"
#define TRACE_BUFFER_NAME "trace"

static const char *in_rundir(const struct lodging *lodging, const char *name) {
    return path_join(lodging->rundir.path, name);
}

/* The state directory and the install may lie where another user cannot pass. */
static bool can_reach(const struct account *account, const char *path) {
    struct stat status;
    while (account->switched && path[1]) {
        path = path_parent(path);
        if (stat(path, &status) < 0 ||
            !(status.st_mode & (status.st_uid == account->uid ? S_IXUSR : S_IXOTH)))
            return false;
    }
    return true;
}

static const char *kept(const struct lodging *lodging, const char *directory) {
    return directory && can_reach(&lodging->rundir.account, directory) ? resolve_path(directory).path : NULL;
}

static void plan_home(struct lodging *lodging) {
    const struct spec *spec = lodging->spec;
    const struct file_spec *files = &spec->files;
    struct launch_plan *plan = &lodging->execution.plan;
    const char *real = resolve_path(files->home).path, *cache = kept(lodging, files->cache),
               *named = environment_get(&plan->environment, "HOME");
    uint32_t rights = files->unwritable ? RIGHTS_READ : rights_to_write(spec);
    enum access of_cache = spec_access(files, path_join(real, ".cache"));
    landlock_rules_allow(plan, lodging->rundir.home, S_IFDIR, rights);
    landlock_rules_allow(plan, lodging->rundir.tmp, S_IFDIR, rights);
    if (!environment_get(&plan->environment, "TMPDIR") ||
        spec_access(files,
                    resolve_path(path_join("/", environment_get(&plan->environment, "TMPDIR"))).path) !=
            ACCESS_WRITE)
        environment_set(&plan->environment, "TMPDIR", lodging->rundir.tmp);
    if (!landlock_rules_keeps_home(files)) lodging->real_home = real;
    if (lodging->real_home && named && text_equal(named, files->home))
        environment_set(&plan->environment, "HOME", lodging->rundir.home);
    if (!cache || of_cache == ACCESS_DENIED || of_cache == ACCESS_WRITE) return;
    landlock_rules_allow(plan, cache, S_IFDIR, rights);
    if (!lodging->real_home) environment_set(&plan->environment, "XDG_CACHE_HOME", cache);
}

static void plan_shim(struct lodging *lodging) {
    struct execution *execution = &lodging->execution;
    const char *shim = resolve_path(trace_shim_path()).path;
    if (!execution->untraced) execution->untraced = trace_obstacle(lodging->spec);
    if (!execution->untraced && !can_reach(&lodging->rundir.account, shim))
        execution->untraced = text_format("that user cannot reach %s", shim);
    if (execution->untraced) return;
    landlock_rules_allow(&execution->plan, shim, S_IFREG, RIGHT_READ_FILE);
    landlock_rules_allow(&execution->plan, in_rundir(lodging, TRACE_BUFFER_NAME), S_IFREG,
                         RIGHT_READ_FILE | RIGHT_WRITE_FILE | RULE_IF_PRESENT);
    trace_preload(&execution->plan.environment, lodging->spec->invocation.trace,
                  in_rundir(lodging, SHIM_NAME), in_rundir(lodging, TRACE_BUFFER_NAME));
}

static void plan_own_files(struct lodging *lodging) {
    const struct spec *spec = lodging->spec;
    const struct tool *tool = spec->files.tool;
    struct launch_plan *plan = &lodging->execution.plan;
    const char *state = kept(lodging, spec->files.tool_state);
    if (spec->files.baseline) plan_home(lodging);
    plan_shim(lodging);
    if (state) landlock_rules_allow(plan, state, S_IFDIR, rights_to_write(spec));
    if (state && tool->state_env)
        environment_set(&plan->environment, tool->state_env,
                        path_join(state, tool_state_name(tool, tool->state.items[0])));
    if (!lodging->execution.options.trust) return;
    landlock_rules_allow(plan, lodging->rundir.path, S_IFDIR, RIGHT_READ_FILE);
    brokering_announce(spec, lodging->rundir.path, false, &plan->environment);
}

struct execution *lodging_begin(struct lodging *lodging) {
    lodging->rundir.fd = lodging->trace_buffer = -1;
    return &lodging->execution;
}

bool lodging_plan(struct lodging *lodging, const struct spec *spec, const struct capabilities *capabilities,
                  bool proxied, struct error *err) {
    struct execution *execution = &lodging->execution;
    lodging->spec = spec;
    if (!execution_plan_proxy(execution, spec, proxied, err) ||
        !execution_plan_ceilings(execution, spec, capabilities, err) ||
        !rundir_name(capabilities->rundir_parent, &spec->invocation.account, &lodging->rundir, err) ||
        !landlock_rules_plan(spec, &lodging->rundir, &execution->plan, err) ||
        !filters_compile(spec, execution->negotiated, &execution->plan.policy_filter, err))
        return false;
    if (execution->options.trust && spec->secrets->authority)
        trust_complete(execution->options.trust, spec->secrets->authority);
    plan_own_files(lodging);
    execution->checks = unenforceable_postchecks(&spec->files);
    return true;
}

/* So that ~/.cargo leads to the real one if that is granted. */
static bool link_in_home(const struct lodging *lodging, const char *path, const char *target,
                         struct error *err) {
    const char *rest = path_within(path, lodging->real_home) ? path + strlen(lodging->real_home) : "";
    return !*rest ||
           rundir_add_link(&lodging->rundir, text_format("%s%s", lodging->rundir.home, rest), target, err);
}

static bool link_grants(const struct lodging *lodging, const rules *grants, struct error *err) {
    EACH (rule, grants) {
        if (spec_access(&lodging->spec->files, rule->text) == ACCESS_DENIED) continue;
        EACH (link, &rule->place->links)
            if (!link_in_home(lodging, link->path, link->path, err)) return false;
        if (!link_in_home(lodging, rule->text, rule->text, err)) return false;
    }
    return true;
}

static bool add_home_file(const struct lodging *lodging, const struct home_file *file, struct error *err) {
    return spec_access(&lodging->spec->files, path_join(lodging->real_home, file->name)) == ACCESS_DENIED ||
           rundir_add_file(&lodging->rundir, path_join(lodging->rundir.home, file->name),
                           (struct bytes){file->content, strlen(file->content)}, err);
}

/* What is ours appears only where no grant has been linked. */
static bool furnish_home(const struct lodging *lodging, struct error *err) {
    const struct file_spec *files = &lodging->spec->files;
    const char *cache = kept(lodging, files->cache), *state = kept(lodging, files->tool_state),
               *real = lodging->real_home;
    if (!link_grants(lodging, &files->read, err) || !link_grants(lodging, &files->sockets, err) ||
        (cache && !link_in_home(lodging, path_join(real, ".cache"), cache, err)))
        return false;
    EACH (file, &files->home_files)
        if (!add_home_file(lodging, file, err)) return false;
    if (!state) return true;
    EACH (directory, &files->tool->state)
        if (!link_in_home(lodging, path_join(real, *directory),
                          path_join(state, tool_state_name(files->tool, *directory)), err))
            return false;
    return true;
}

/* The shim then does nothing. */
static bool give_up_trace_buffer(struct lodging *lodging, struct error *err) {
    fd_drop(&lodging->trace_buffer);
    lodging->execution.untraced = text_format("%s has no room for its records", lodging->rundir.parent);
    return unlinkat(lodging->rundir.fd, TRACE_BUFFER_NAME, 0) == 0 || errno == ENOENT ||
           error_set(err, errno, "remove the shim's trace buffer");
}

static bool reserve_trace_buffer(void *argument, struct error *err) {
    struct lodging *lodging = argument;
    return lodging->trace_buffer < 0 || trace_reserve(lodging->trace_buffer, lodging->spec) ||
           give_up_trace_buffer(lodging, err);
}

static bool furnish_shim(struct lodging *lodging, struct error *err) {
    const struct rundir *rundir = &lodging->rundir;
    if (!rundir_add_link(rundir, in_rundir(lodging, SHIM_NAME), trace_shim_path(), err)) return false;
    if (rundir_add_file(rundir, in_rundir(lodging, TRACE_BUFFER_NAME), trace_initial_head(lodging->spec),
                        err))
        lodging->trace_buffer = openat(rundir->fd, TRACE_BUFFER_NAME, O_RDWR | O_CLOEXEC);
    lodging->execution.options.after_plan = (struct furnishing){reserve_trace_buffer, lodging};
    return lodging->trace_buffer >= 0 || give_up_trace_buffer(lodging, err);
}

bool lodging_furnish(struct lodging *lodging, struct error *err) {
    const struct trust *trust = lodging->execution.options.trust;
    if (!rundir_create(&lodging->rundir, err) || (lodging->real_home && !furnish_home(lodging, err)) ||
        (!lodging->execution.untraced && !furnish_shim(lodging, err)))
        return false;
    for (enum trust_file file = 0; file < TRUST_FILE_COUNT && trust; file++)
        if (!rundir_add_file(&lodging->rundir, in_rundir(lodging, trust_file_names[file]), trust->files[file],
                             err))
            return false;
    return true;
}

void lodging_terminate(struct execution *execution) {
    execution_terminate(execution);
    rundir_remove(&((struct lodging *)execution)->rundir);
    fd_drop(&((struct lodging *)execution)->trace_buffer);
}

/* Puts what the shim saw in the policy's terms. */
static void translate(const struct lodging *lodging, struct trace *trace) {
    bool may_offer_proc = lodging->execution.plan.own_proc_rights;
    EACH (event, &trace->events) {
        if (*event->target != '/') continue;
        if (lodging->real_home && path_within(event->target, lodging->rundir.home))
            event->target =
                text_format("%s%s", lodging->real_home, event->target + strlen(lodging->rundir.home));
        /* Many programs look at their own entry and do without it, so this is no more than a lead. */
        if (may_offer_proc && event->errnum == EACCES && event->action == ACTION_READ &&
            text_after(event->target, "/proc/")) {
            *event = (struct trace_event){ACTION_LOOK, EACCES, "/proc", event->count, event->order};
            may_offer_proc = false;
        }
    }
}

void lodging_evidence(struct execution *execution, struct evidence *out) {
    const struct lodging *lodging = (struct lodging *)execution;
    if (lodging->trace_buffer >= 0 && !execution->running)
        execution->tree.trace = trace_read(lodging->trace_buffer);
    execution_evidence(execution, out);
    translate(lodging, &out->trace);
}
