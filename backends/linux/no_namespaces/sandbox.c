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
#define BOARD_NAME "board"

static const char *in_scratch(const struct lodging *lodging, const char *name) {
    return path_join(lodging->scratch.path, name);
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
    return directory && can_reach(&lodging->scratch.account, directory) ? place_resolve(directory).path
                                                                        : NULL;
}

static void plan_home(struct lodging *lodging) {
    const struct spec *spec = lodging->spec;
    const struct file_spec *files = &spec->files;
    struct launch_plan *plan = &lodging->execution.plan;
    const char *real = place_resolve(files->home).path, *cache = kept(lodging, files->cache),
               *named = environment_get(&plan->environment, "HOME");
    uint32_t rights = files->unwritable ? RIGHTS_READ : rights_to_write(spec);
    enum access of_cache = spec_access(files, path_join(real, ".cache"));
    access_allow(plan, lodging->scratch.home, S_IFDIR, rights);
    access_allow(plan, lodging->scratch.tmp, S_IFDIR, rights);
    if (!environment_get(&plan->environment, "TMPDIR") ||
        spec_access(files,
                    place_resolve(path_join("/", environment_get(&plan->environment, "TMPDIR"))).path) !=
            ACCESS_WRITE)
        environment_set(&plan->environment, "TMPDIR", lodging->scratch.tmp);
    if (!access_keeps_home(files)) lodging->real_home = real;
    if (lodging->real_home && named && text_equal(named, files->home))
        environment_set(&plan->environment, "HOME", lodging->scratch.home);
    if (!cache || of_cache == ACCESS_DENIED || of_cache == ACCESS_WRITE) return;
    access_allow(plan, cache, S_IFDIR, rights);
    if (!lodging->real_home) environment_set(&plan->environment, "XDG_CACHE_HOME", cache);
}

static void plan_shim(struct lodging *lodging) {
    struct execution *execution = &lodging->execution;
    const char *shim = place_resolve(trace_shim_path()).path;
    if (!execution->untraced) execution->untraced = trace_obstacle(lodging->spec);
    if (!execution->untraced && !can_reach(&lodging->scratch.account, shim))
        execution->untraced = text_format("that user cannot reach %s", shim);
    if (execution->untraced) return;
    access_allow(&execution->plan, shim, S_IFREG, RIGHT_READ_FILE);
    access_allow(&execution->plan, in_scratch(lodging, BOARD_NAME), S_IFREG,
                 RIGHT_READ_FILE | RIGHT_WRITE_FILE | RULE_IF_PRESENT);
    trace_preload(&execution->plan.environment, lodging->spec->invocation.trace,
                  in_scratch(lodging, SHIM_NAME), in_scratch(lodging, BOARD_NAME));
}

static void plan_own_files(struct lodging *lodging) {
    const struct spec *spec = lodging->spec;
    const struct tool *tool = spec->files.tool;
    struct launch_plan *plan = &lodging->execution.plan;
    const char *state = kept(lodging, spec->files.tool_state);
    if (spec->files.baseline) plan_home(lodging);
    plan_shim(lodging);
    if (state) access_allow(plan, state, S_IFDIR, rights_to_write(spec));
    if (state && tool->state_env)
        environment_set(&plan->environment, tool->state_env,
                        path_join(state, tool_state_name(tool, tool->state.items[0])));
    if (!lodging->execution.around.trust) return;
    access_allow(plan, lodging->scratch.path, S_IFDIR, RIGHT_READ_FILE);
    brokering_announce(spec, lodging->scratch.path, false, &plan->environment);
}

struct execution *lodging_begin(struct lodging *lodging) {
    lodging->scratch.fd = lodging->board = -1;
    return &lodging->execution;
}

bool lodging_plan(struct lodging *lodging, const struct spec *spec, const struct capabilities *capabilities,
                  bool proxied, struct error *err) {
    struct execution *execution = &lodging->execution;
    lodging->spec = spec;
    if (!execution_plan_proxy(execution, spec, proxied, err) ||
        !execution_plan_ceilings(execution, spec, capabilities, err) ||
        !scratch_name(capabilities->scratch_parent, &spec->invocation.account, &lodging->scratch, err) ||
        !access_plan(spec, &lodging->scratch, &execution->plan, err) ||
        !filters_compile(spec, execution->negotiated, &execution->plan.policy_filter, err))
        return false;
    if (execution->around.trust && spec->secrets->authority)
        trust_complete(execution->around.trust, spec->secrets->authority);
    plan_own_files(lodging);
    execution->watched = unheld_watches(&spec->files);
    return true;
}

/* So that ~/.cargo leads to the real one if that is granted. */
static bool link_in_home(const struct lodging *lodging, const char *path, const char *target,
                         struct error *err) {
    const char *rest = path_within(path, lodging->real_home) ? path + strlen(lodging->real_home) : "";
    return !*rest ||
           scratch_add_link(&lodging->scratch, text_format("%s%s", lodging->scratch.home, rest), target, err);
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
           scratch_add_file(&lodging->scratch, path_join(lodging->scratch.home, file->name),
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
static bool give_up_board(struct lodging *lodging, struct error *err) {
    fd_drop(&lodging->board);
    lodging->execution.untraced = text_format("%s has no room for its records", lodging->scratch.parent);
    return unlinkat(lodging->scratch.fd, BOARD_NAME, 0) == 0 || errno == ENOENT ||
           error_set(err, errno, "remove the shim's board");
}

static bool reserve_board(void *argument, struct error *err) {
    struct lodging *lodging = argument;
    return lodging->board < 0 || trace_reserve(lodging->board, lodging->spec) || give_up_board(lodging, err);
}

static bool furnish_shim(struct lodging *lodging, struct error *err) {
    const struct scratch *scratch = &lodging->scratch;
    if (!scratch_add_link(scratch, in_scratch(lodging, SHIM_NAME), trace_shim_path(), err)) return false;
    if (scratch_add_file(scratch, in_scratch(lodging, BOARD_NAME), trace_board_head(lodging->spec), err))
        lodging->board = openat(scratch->fd, BOARD_NAME, O_RDWR | O_CLOEXEC);
    lodging->execution.around.after_plan = (struct furnishing){reserve_board, lodging};
    return lodging->board >= 0 || give_up_board(lodging, err);
}

bool lodging_furnish(struct lodging *lodging, struct error *err) {
    const struct trust *trust = lodging->execution.around.trust;
    if (!scratch_create(&lodging->scratch, err) || (lodging->real_home && !furnish_home(lodging, err)) ||
        (!lodging->execution.untraced && !furnish_shim(lodging, err)))
        return false;
    for (enum trust_file file = 0; file < TRUST_FILE_COUNT && trust; file++)
        if (!scratch_add_file(&lodging->scratch, in_scratch(lodging, trust_file_names[file]),
                              trust->files[file], err))
            return false;
    return true;
}

void lodging_terminate(struct execution *execution) {
    execution_terminate(execution);
    scratch_remove(&((struct lodging *)execution)->scratch);
    fd_drop(&((struct lodging *)execution)->board);
}

/* Puts what the shim saw in the policy's terms. */
static void translate(const struct lodging *lodging, struct trace *trace) {
    bool may_offer_proc = lodging->execution.plan.own_proc_rights;
    EACH (sighting, &trace->sightings) {
        if (*sighting->target != '/') continue;
        if (lodging->real_home && path_within(sighting->target, lodging->scratch.home))
            sighting->target =
                text_format("%s%s", lodging->real_home, sighting->target + strlen(lodging->scratch.home));
        /* Many programs look at their own entry and do without it, so this is no more than a lead. */
        if (may_offer_proc && sighting->errnum == EACCES && sighting->action == ACTION_READ &&
            text_after(sighting->target, "/proc/")) {
            *sighting = (struct sighting){ACTION_LOOK, EACCES, "/proc", sighting->count, sighting->order};
            may_offer_proc = false;
        }
    }
}

void lodging_evidence(struct execution *execution, struct evidence *out) {
    const struct lodging *lodging = (struct lodging *)execution;
    if (lodging->board >= 0 && !execution->running) execution->tree.trace = trace_read(lodging->board);
    execution_evidence(execution, out);
    translate(lodging, &out->trace);
}
