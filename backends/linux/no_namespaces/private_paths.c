#include "backends/linux/no_namespaces/private_paths.h"

#include "backends/linux/host.h"
#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/no_namespaces/user_database.h"
#include "backends/linux/rights.h"
#include "backends/linux/seccomp/rule.h"
#include "base/path.h"
#include "policy/lower/environment.h"
#include "policy/rules.h"
#include "shim/redirect.h"

static const struct {
    const char *path, *name;
} directories[] = {{"/tmp", "tmp"}, {"/var/tmp", "var-tmp"}, {"/dev/shm", "shm"}};

unsigned private_paths_rule_groups(const struct file_spec *files) {
    if (files->baseline)
        return RULE_GROUP(RULES_OPENS) | RULE_GROUP(RULES_LOOKUPS) | RULE_GROUP(RULES_FILE_WRITES);
    return landlock_rules_wants_proc(files) && !landlock_rules_shows_processes(files)
               ? RULE_GROUP(RULES_OPENS)
               : 0;
}

/* The shim knows a redirected directory by its name, which a symlink may have changed. No grant of a
 * directory above /dev reaches into that. */
static bool stays_the_hosts(const struct file_spec *files, const char *directory) {
    enum access access = spec_access(files, directory);
    if (!text_equal(path_name(directory), REDIRECTED_TMP) &&
        !text_equal(path_name(directory), REDIRECTED_SHM))
        return true;
    return access == ACCESS_DENIED || rules_find(&files->read, directory) ||
           (access == ACCESS_WRITE && !path_within(directory, "/dev"));
}

static bool is_redirected(const struct guard_plan *plan, const char *path) {
    EACH (redirect, &plan->redirects)
        if (text_equal(redirect->from, path)) return true;
    return false;
}

static void keep_way_to(struct guard_plan *plan, const char *path) {
    EACH (redirect, &plan->redirects) {
        const char *rest = text_after(path, redirect->from);
        if (redirect->kind == REDIRECT_DIRECTORY && rest && *rest == '/')
            PUSH(&plan->host_entries, text_slice(path, (size_t)(strchrnul(rest + 1, '/') - path)));
    }
}

static void keep_place(struct guard_plan *plan, const struct resolved_path *place) {
    keep_way_to(plan, place->path);
    EACH (link, &place->links) keep_way_to(plan, link->path);
}

/* A grant beneath a private directory is the host's, and so is the entry that leads to it. */
static void find_host_entries(struct subreaper_sandbox *sandbox) {
    const struct spec *spec = sandbox->linux_sandbox.request->spec;
    struct guard_plan *plan = &sandbox->linux_sandbox.guard.plan;
    EACH (rule, &sandbox->linux_sandbox.plan.rules) keep_way_to(plan, rule->path);
    EACH (rule, &spec->files.read) keep_place(plan, rule->place);
    EACH (rule, &spec->files.sockets) keep_place(plan, rule->place);
    keep_place(plan, &spec->workdir);
    strings_sort_unique(&plan->host_entries);
}

/* Cargo and Yarn look for settings in each directory above the project, and fail on a file that they cannot
 * read. */
static void redirect_settings(struct subreaper_sandbox *sandbox) {
    const struct spec *spec = sandbox->linux_sandbox.request->spec;
    const char *home = sandbox->real_home;
    if (!home || !path_within(spec->workdir.path, home)) return;
    EACH (source, &spec->files.copied_settings)
        if (path_within(*source, home) && spec_access(&spec->files, *source) < ACCESS_READ)
            PUSH(&sandbox->linux_sandbox.guard.plan.redirects,
                 (struct redirect){*source, path_join(sandbox->rundir.home, *source + strlen(home) + 1),
                                   REDIRECT_SETTINGS});
}

static void redirect_cache_aliases(struct subreaper_sandbox *sandbox) {
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    const struct file_spec *files = &shared->request->spec->files;
    if (sandbox->rundir.account.switched) return;
    EACH (alias, &files->cache_aliases) {
        PUSH(&shared->guard.plan.redirects,
             (struct redirect){alias->path, path_join(files->cache, alias->name), REDIRECT_DIRECTORY});
        environment_set(&shared->plan.environment, alias->variable, alias->path);
    }
}

static bool restricts_part_of(const struct file_spec *files, const char *directory) {
    const rules *const lists[] = {&files->read_deny,           &files->write_deny,
                                  &files->protected,           &files->read_deny_patterns,
                                  &files->write_deny_patterns, &files->protected_patterns};
    for (size_t i = 0; i < COUNT(lists); i++)
        EACH (rule, lists[i]) {
            const struct pattern pattern = rule_pattern(rule);
            if (!rule->git_control &&
                (path_within(pattern.base, directory) || path_within(directory, pattern.base)))
                return true;
        }
    return false;
}

/* A container's own /dev/shm and /dev/mqueue are private already, and an exec or a pod's other containers
 * have to find the same objects there. Returns those that it has granted. */
static strings grant_ipc_directories(struct linux_sandbox *shared) {
    const struct spec *spec = shared->request->spec;
    const struct file_spec *files = &spec->files;
    strings granted = {0};
    EACH (directory, &linux_host_of(shared->request->capabilities)->container.ipc_directories) {
        if (files->unwritable || rules_find(&files->read, *directory) || restricts_part_of(files, *directory))
            continue;
        landlock_rules_allow(&shared->plan, *directory, S_IFDIR, rights_to_write(spec) | RULE_PRIVATE);
        PUSH(&granted, *directory);
    }
    return granted;
}

void private_paths_plan(struct subreaper_sandbox *sandbox) {
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    const struct spec *spec = shared->request->spec;
    const struct file_spec *files = &spec->files;
    const struct rundir *rundir = &sandbox->rundir;
    struct guard_plan *plan = &shared->guard.plan;
    if (!files->baseline) return;
    const strings granted = grant_ipc_directories(shared);
    for (size_t i = 0; i < COUNT(directories) && !files->unwritable; i++) {
        if (strings_contain(&granted, directories[i].path)) continue;
        const struct resolved_path host = resolve_path(directories[i].path);
        if (S_ISDIR(host.mode) && !stays_the_hosts(files, host.path) && !is_redirected(plan, host.path))
            PUSH(&plan->redirects,
                 (struct redirect){host.path, path_join(rundir->private, directories[i].name),
                                   REDIRECT_DIRECTORY});
    }
    for (const char *const *name = user_database_files; *name; name++) {
        const struct resolved_path host = resolve_path(path_join("/etc", *name));
        enum access access = spec_access(files, host.path);
        if (S_ISREG(host.mode) && access != ACCESS_DENIED && access != ACCESS_WRITE)
            PUSH(&plan->redirects,
                 (struct redirect){host.path, path_join(rundir->path, *name), REDIRECT_USER_DATABASE});
    }
    redirect_settings(sandbox);
    redirect_cache_aliases(sandbox);
    landlock_rules_allow(&shared->plan, rundir->path, S_IFDIR, RIGHT_READ_FILE);
    landlock_rules_allow(&shared->plan, rundir->private, S_IFDIR,
                         (files->unwritable ? RIGHTS_READ : rights_to_write(spec)) | RULE_PRIVATE);
    shared->guard.private_home = sandbox->real_home ? rundir->home : NULL;
    find_host_entries(sandbox);
}
