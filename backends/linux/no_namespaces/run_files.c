#include "backends/linux/no_namespaces/run_files.h"

#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/no_namespaces/tool_files.h"
#include "backends/linux/rights.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/lower/environment.h"

#include <fcntl.h>

#define SHIM_NAME "not-libasan.so"
#define TRACE_BUFFER_NAME "trace"

static const struct spec *spec_of(const struct subreaper_sandbox *sandbox) {
    return sandbox->linux_sandbox.request->spec;
}

static const struct trust *trust_of(const struct subreaper_sandbox *sandbox) {
    return sandbox->linux_sandbox.request->services->trust;
}

static const char *in_rundir(const struct subreaper_sandbox *sandbox, const char *name) {
    return path_join(sandbox->rundir.path, name);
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

/* The real path of a directory that persists between runs, or NULL if there is none that the program can
 * reach. */
static const char *persistent_path(const struct subreaper_sandbox *sandbox, const char *directory) {
    return directory && can_reach(&sandbox->rundir.account, directory) ? resolve_path(directory).path : NULL;
}

static void plan_home(struct subreaper_sandbox *sandbox) {
    const struct spec *spec = spec_of(sandbox);
    const struct file_spec *files = &spec->files;
    struct launch_plan *plan = &sandbox->linux_sandbox.plan;
    const char *real = resolve_path(files->home).path, *cache = persistent_path(sandbox, files->cache),
               *named = environment_get(&plan->environment, "HOME");
    uint32_t rights = (files->unwritable ? RIGHTS_READ : rights_to_write(spec)) | RULE_PRIVATE;
    enum access of_cache = spec_access(files, path_join(real, ".cache"));
    landlock_rules_allow(plan, sandbox->rundir.home, S_IFDIR, rights);
    landlock_rules_allow(plan, sandbox->rundir.tmp, S_IFDIR, rights);
    if (!environment_get(&plan->environment, "TMPDIR") ||
        spec_access(files,
                    resolve_path(path_join("/", environment_get(&plan->environment, "TMPDIR"))).path) !=
            ACCESS_WRITE)
        environment_set(&plan->environment, "TMPDIR", sandbox->rundir.tmp);
    if (!landlock_rules_keeps_home(files)) sandbox->real_home = real;
    if (sandbox->real_home && named && text_equal(named, files->home))
        environment_set(&plan->environment, "HOME", sandbox->rundir.home);
    if (!cache || of_cache == ACCESS_DENIED || of_cache == ACCESS_WRITE) return;
    landlock_rules_allow(plan, cache, S_IFDIR, rights);
    if (!sandbox->real_home) environment_set(&plan->environment, "XDG_CACHE_HOME", cache);
}

static void plan_shim(struct subreaper_sandbox *sandbox) {
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    const char *shim = resolve_path(trace_shim_path()).path;
    if (!shared->untraced && !can_reach(&sandbox->rundir.account, shim))
        shared->untraced = text_format("that user cannot reach %s", shim);
    if (shared->untraced) return;
    landlock_rules_allow(&shared->plan, shim, S_IFREG, RIGHT_READ_FILE);
    landlock_rules_allow(&shared->plan, in_rundir(sandbox, TRACE_BUFFER_NAME), S_IFREG,
                         RIGHT_READ_FILE | RIGHT_WRITE_FILE | RULE_IF_PRESENT | RULE_PRIVATE);
    trace_preload(&shared->plan.environment, spec_of(sandbox)->invocation.trace,
                  in_rundir(sandbox, SHIM_NAME), in_rundir(sandbox, TRACE_BUFFER_NAME));
}

static void plan_notice(struct subreaper_sandbox *sandbox) {
    struct launch_plan *plan = &sandbox->linux_sandbox.plan;
    const char *notice = persistent_path(sandbox, spec_of(sandbox)->files.notice);
    if (!notice) return;
    landlock_rules_allow(plan, notice, S_IFDIR, RIGHT_READ_FILE);
    environment_set(&plan->environment, NOTICE_VARIABLE, path_join(notice, NOTICE_NAME));
}

void run_files_plan(struct subreaper_sandbox *sandbox) {
    const struct spec *spec = spec_of(sandbox);
    struct launch_plan *plan = &sandbox->linux_sandbox.plan;
    const char *state = persistent_path(sandbox, spec->files.tool_state);
    if (spec->files.baseline) plan_home(sandbox);
    plan_shim(sandbox);
    plan_notice(sandbox);
    if (state) tool_files_plan(spec, state, plan);
    environment_expand(spec, &plan->environment);
    if (!trust_of(sandbox)) return;
    landlock_rules_allow(plan, sandbox->rundir.path, S_IFDIR, RIGHT_READ_FILE);
    trust_announce(spec, sandbox->rundir.path, false, &plan->environment);
}

/* So that ~/.cargo leads to the real one if that is granted. */
static bool link_in_home(const struct subreaper_sandbox *sandbox, const char *path, const char *target,
                         struct error *err) {
    const char *rest = path_within(path, sandbox->real_home) ? path + strlen(sandbox->real_home) : "";
    return !*rest ||
           rundir_add_link(&sandbox->rundir, text_format("%s%s", sandbox->rundir.home, rest), target, err);
}

static bool link_grant(struct subreaper_sandbox *sandbox, const char *path, bool has_cache,
                       struct error *err) {
    const char *in_cache = has_cache ? text_after(path, text_format("%s/.cache/", sandbox->real_home)) : NULL;
    return in_cache ? cache_links_add(&sandbox->cache_links, spec_of(sandbox), in_cache, path, err)
                    : link_in_home(sandbox, path, path, err);
}

static bool link_grants(struct subreaper_sandbox *sandbox, const rules *grants, bool has_cache,
                        struct error *err) {
    EACH (rule, grants) {
        if (spec_access(&spec_of(sandbox)->files, rule->text) == ACCESS_DENIED) continue;
        EACH (link, &rule->place->links)
            if (!link_grant(sandbox, link->path, has_cache, err)) return false;
        if (!link_grant(sandbox, rule->text, has_cache, err)) return false;
    }
    return true;
}

static bool add_home_file(const struct subreaper_sandbox *sandbox, const struct home_file *file,
                          struct error *err) {
    return spec_access(&spec_of(sandbox)->files, path_join(sandbox->real_home, file->name)) ==
               ACCESS_DENIED ||
           rundir_add_file(&sandbox->rundir, path_join(sandbox->rundir.home, file->name),
                           (struct bytes){file->content, strlen(file->content)}, err);
}

/* The grants are linked first, so a generated file or the cache appears only where no grant does. */
static bool fill_home(struct subreaper_sandbox *sandbox, struct error *err) {
    const struct file_spec *files = &spec_of(sandbox)->files;
    const char *cache = persistent_path(sandbox, files->cache),
               *state = persistent_path(sandbox, files->tool_state), *real = sandbox->real_home;
    bool has_cache = cache && spec_access(files, path_join(real, ".cache")) == ACCESS_UNGRANTED;
    if (!link_grants(sandbox, &files->read, has_cache, err) ||
        !link_grants(sandbox, &files->sockets, has_cache, err))
        return false;
    if (cache && !link_in_home(sandbox, path_join(real, ".cache"), cache, err)) return false;
    EACH (file, &files->home_files)
        if (!add_home_file(sandbox, file, err)) return false;
    if (!state) return true;
    EACH (directory, &files->tool->state)
        if (!link_in_home(sandbox, path_join(real, *directory),
                          path_join(state, tool_state_name(files->tool, *directory)), err))
            return false;
    return true;
}

/* With no trace buffer, the shim records nothing. */
static bool give_up_trace_buffer(struct subreaper_sandbox *sandbox, struct error *err) {
    fd_drop(&sandbox->trace_buffer);
    sandbox->linux_sandbox.untraced = text_format("%s has no room for its records", sandbox->rundir.parent);
    return unlinkat(sandbox->rundir.fd, TRACE_BUFFER_NAME, 0) == 0 || errno == ENOENT ||
           error_set(err, errno, "remove the shim's trace buffer");
}

static bool add_shim(struct subreaper_sandbox *sandbox, struct error *err) {
    const struct rundir *rundir = &sandbox->rundir;
    if (!rundir_add_link(rundir, in_rundir(sandbox, SHIM_NAME), trace_shim_path(), err)) return false;
    if (rundir_add_file(rundir, in_rundir(sandbox, TRACE_BUFFER_NAME), trace_initial_head(spec_of(sandbox)),
                        err))
        sandbox->trace_buffer = openat(rundir->fd, TRACE_BUFFER_NAME, O_RDWR | O_CLOEXEC);
    bool usable = sandbox->trace_buffer >= 0 && rundir_share(rundir, TRACE_BUFFER_NAME, DEFFILEMODE) &&
                  trace_reserve(sandbox->trace_buffer, spec_of(sandbox));
    return usable || give_up_trace_buffer(sandbox, err);
}

bool run_files_create(struct subreaper_sandbox *sandbox, struct error *err) {
    const struct trust *trust = trust_of(sandbox);
    if (sandbox->real_home && !fill_home(sandbox, err)) return false;
    if (!sandbox->linux_sandbox.untraced && !add_shim(sandbox, err)) return false;
    for (enum trust_file file = 0; file < TRUST_FILE_COUNT && trust; file++)
        if (!rundir_add_file(&sandbox->rundir, in_rundir(sandbox, trust_file_names[file]), trust->files[file],
                             err))
            return false;
    return true;
}

void run_files_translate(const struct subreaper_sandbox *sandbox, struct trace *trace) {
    bool may_offer_proc =
        sandbox->linux_sandbox.plan.own_proc_rights && !sandbox->linux_sandbox.plan.mediated;
    EACH (event, &trace->events) {
        if (*event->target != '/') continue;
        if (sandbox->real_home && path_within(event->target, sandbox->rundir.home))
            event->target =
                text_format("%s%s", sandbox->real_home, event->target + strlen(sandbox->rundir.home));
        /* Many programs try their own directory of /proc and do without it, so this counts only as a look. */
        if (may_offer_proc && event->errnum == EACCES && event->action == ACTION_READ &&
            text_after(event->target, "/proc/")) {
            *event = (struct trace_event){ACTION_LOOK, EACCES, "/proc", event->count, event->order};
            may_offer_proc = false;
        }
    }
}
