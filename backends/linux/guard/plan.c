#include "backends/linux/guard/guard.h"

#include "backends/linux/no_namespaces/tool_files.h"
#include "backends/linux/seccomp/rule.h"
#include "base/os/landlock.h"
#include "base/path.h"
#include "policy/host/system_directories.h"
#include "policy/rules.h"

static bool overlaps(const struct rule *rule, const char *grant) {
    const struct pattern pattern = rule_pattern(rule);
    if (rule->git_control) return !rule_is_lifted(rule, grant);
    EACH (link, &rule->place->links)
        if (path_within(link->path, grant)) return true;
    if (path_within(pattern.base, grant)) return true;
    return *pattern.glob && pattern_match(&pattern, grant).may_hold && !rule_is_lifted(rule, grant);
}

static const struct rule *first_overlapping(const struct file_spec *files, const rules *list,
                                            const rules *grants, enum access least) {
    EACH (rule, list)
        EACH (grant, grants)
            if (overlaps(rule, grant->text) && spec_access(files, grant->text) >= least) return rule;
    return NULL;
}

/* aasm's own denials and the credential stores. A mask goes when the host replaces the path, and none can
 * cover an absent one. So with mounts they need the mediator, except for a directory that a toolchain's entry
 * hides, such as a plugin's .git: tools do not replace that, and it would have every run's reads trapped. */
static bool built_in_denial_is_exposed(const struct file_spec *files, const struct rule *rule,
                                       bool has_mounts) {
    const struct rule *grant = rules_holding(&files->read, rule->text);
    if (!grant || spec_access(files, rule->text) != ACCESS_DENIED ||
        spec_access(files, grant->text) == ACCESS_DENIED)
        return false;
    bool mask_lasts = grant->implicit && rule->implicit && S_ISDIR(rule->place->mode);
    return rules_holding(&files->write, rule->text) || (has_mounts && !mask_lasts);
}

static bool stated_denial_is_exposed(const struct file_spec *files, const struct rule *rule) {
    if (path_within(rule->text, "/proc") || path_within(rule->text, "/dev")) return false;
    return rules_holding(&files->read, path_parent(rule->text)) ||
           (files->baseline && path_is_system(rule->text));
}

bool guard_traps_reads(const struct file_spec *files, bool has_mounts) {
    EACH (rule, &files->read_deny)
        if (rule->origin.author == BY_AASM ? built_in_denial_is_exposed(files, rule, has_mounts)
                                           : stated_denial_is_exposed(files, rule))
            return true;
    EACH (rule, &files->credential_paths)
        if (built_in_denial_is_exposed(files, rule, has_mounts)) return true;
    /* Git fails on an included file that it can see and not open. Mounts leave that out. */
    return files->read_deny_patterns.count || files->git_secret_configs.count ||
           (!has_mounts && files->git_ungranted_configs.count);
}

static void withhold(struct capabilities *capabilities, enum control control, const struct rule *rule,
                     const char *problem) {
    if (!rule) return;
    const char *what = rule->git_control ? "git's hooks and config" : rule->text;
    capabilities_withhold(capabilities, control,
                          text_format("only the file mediator can hold %s, and %s", what, problem));
}

static const struct rule *first_writable(const struct file_spec *files, const rules *paths,
                                         const rules *with_patterns) {
    const struct rule *rule = first_overlapping(files, paths, &files->write, ACCESS_WRITE);
    return rule ? rule : first_overlapping(files, with_patterns, &files->write, ACCESS_WRITE);
}

/* Without mounts, a grant for reading is split around a denied path, which then holds by Landlock alone. */
static const struct rule *first_unheld_denial(const struct file_spec *files, const rules *list,
                                              bool has_mounts) {
    EACH (rule, list) {
        bool is_built_in = rule->origin.author == BY_AASM;
        if (has_mounts ? !is_built_in && stated_denial_is_exposed(files, rule)
                       : built_in_denial_is_exposed(files, rule, false))
            return rule;
    }
    return NULL;
}

void guard_narrow_unmediated(const struct file_spec *files, bool has_mounts, const char *problem,
                             struct capabilities *capabilities) {
    const struct rule *git = first_overlapping(files, &files->git_control, &files->write, ACCESS_WRITE);
    capabilities->cannot_learn = text_format("only the file mediator sees what a job uses, and %s", problem);
    withhold(capabilities, CONTROL_READ_SCOPE,
             first_unheld_denial(files, &files->credential_paths, has_mounts), problem);
    if (files->git_secret_configs.count)
        capabilities_withhold(capabilities, CONTROL_READ_SCOPE,
                              text_format("only the file mediator can hide the token in %s, and %s",
                                          files->git_secret_configs.items[0], problem));
    withhold(capabilities, CONTROL_READ_DENY,
             files->read_deny_patterns.count ? files->read_deny_patterns.items
                                             : first_unheld_denial(files, &files->read_deny, has_mounts),
             problem);
    withhold(capabilities, CONTROL_WRITE_DENY,
             first_writable(files, &files->write_deny, &files->write_deny_patterns), problem);
    withhold(capabilities, CONTROL_WRITE_PROTECT,
             first_writable(files, &files->protected, &files->protected_patterns), problem);
    capabilities_withhold(capabilities, CONTROL_UNDO,
                          text_format("only the file mediator can save what is changed, and %s", problem));
    capabilities_withhold(capabilities, CONTROL_TRANSACTION,
                          text_format("only the file mediator can list what is changed, and %s", problem));
    EACH (output, &files->outputs)
        notes_add(&capabilities->limitations, DOMAIN_WRITE,
                  "with no file mediator, the job can write the file of %s", output->origin.source);
    if (git) withhold(capabilities, git->refuses ? CONTROL_WRITE_DENY : CONTROL_WRITE_PROTECT, git, problem);
}

static void add(struct guard *guard, enum guard_kind kind, const struct rule *origin, struct pattern pattern,
                pattern_list lifted) {
    PUSH(&guard->plan.rules, (struct guard_rule){kind, (uint32_t)guard->origins.count,
                                                 origin && origin->git_control, pattern, lifted});
    PUSH(&guard->origins, origin);
}

static struct pattern plain(const char *path) { return (struct pattern){path, "", false}; }

static pattern_list lifted_of(const struct rule *rule) {
    return rule->lifted ? *rule->lifted : (pattern_list){0};
}

/* Returns whether the rule reaches into any. */
static bool guard_grants_under(struct guard *guard, const struct rule *rule) {
    const struct file_spec *files = &guard->spec->files;
    bool any = false;
    EACH (grant, &files->write) {
        if (!overlaps(rule, grant->text) || spec_access(files, grant->text) != ACCESS_WRITE) continue;
        if (!strings_contain(&guard->grants, grant->text)) PUSH(&guard->grants, grant->text);
        any = true;
    }
    return any;
}

/* With a symlink on its way changed, the next run would apply the rule to another path. */
static void add_with_links(struct guard *guard, enum guard_kind kind, const struct rule *rule,
                           pattern_list lifted) {
    add(guard, kind, rule, rule->git_control ? plain("/") : rule_pattern(rule), lifted);
    if (rule->git_control) return;
    EACH (link, &rule->place->links) add(guard, GUARD_READ_ONLY, rule, plain(link->path), lifted);
}

static void add_restrictions(struct guard *guard, const rules *list, enum guard_kind kind) {
    const struct file_spec *files = &guard->spec->files;
    EACH (rule, list) {
        bool in_writable = guard_grants_under(guard, rule);
        bool is_readable =
            rule->pattern.base || rules_holding(&files->read, rule->text) || path_is_system(rule->text);
        if (in_writable || (kind == GUARD_DENY && is_readable))
            add_with_links(guard, rule->refuses ? GUARD_READ_ONLY : kind, rule, lifted_of(rule));
    }
}

static pattern_list named_within(const rules *grants, const char *store) {
    pattern_list named = {0};
    EACH (grant, grants)
        if (!grant->implicit && path_within(grant->text, store)) PUSH(&named, plain(grant->text));
    return named;
}

static void add_credential_stores(struct guard *guard) {
    const struct file_spec *files = &guard->spec->files;
    EACH (store, &files->credential_paths) {
        if (!rules_holding(&files->read, store->text) && !store->place->links.count) continue;
        if (spec_access(files, store->text) != ACCESS_WRITE && guard_grants_under(guard, store))
            add(guard, GUARD_READ_ONLY, store, plain(store->text), named_within(&files->write, store->text));
        add_with_links(guard, GUARD_DENY, store, named_within(&files->read, store->text));
        if (store->implicit && strchr(path_name(store->text), '*'))
            add(guard, GUARD_DENY, store,
                (struct pattern){path_parent(store->text), path_name(store->text), false},
                named_within(&files->read, path_parent(store->text)));
    }
}

static void keep(struct guard *guard, const char *path) {
    EACH (rule, &guard->spec->files.git_control) {
        add(guard, GUARD_KEEP, rule, plain(path), lifted_of(rule));
        guard->plan.rules.items[guard->plan.rules.count - 1].git_control = false;
    }
}

static void keep_top_repository(struct guard *guard) {
    const struct git_repository *git = guard->spec->files.git;
    const char *common = git->directories.count ? git->directories.items[0] : git->git_dir;
    if (common) keep(guard, path_join(common, "config"));
    if (!common || text_equal(common, git->git_dir)) return;
    keep(guard, path_join(git->git_dir, "commondir"));
    keep(guard, path_join(git->git_dir, "gitdir"));
}

static void add_git_configs(struct guard *guard) {
    const struct file_spec *files = &guard->spec->files;
    EACH (config, &files->git_secret_configs) {
        const struct rule *grant = rules_holding(&files->write, *config);
        if (grant && !strings_contain(&guard->grants, grant->text)) PUSH(&guard->grants, grant->text);
        PUSH(&guard->plan.git_configs, *config);
    }
    if (!guard->plan.has_mounts)
        EACH (config, &files->git_ungranted_configs) PUSH(&guard->plan.git_configs, *config);
}

static unsigned rule_groups(const struct guard *guard) {
    const struct guard_plan *plan = &guard->plan;
    bool traps_reads = guard_traps_reads(&guard->spec->files, plan->has_mounts),
         traps_writes = traps_reads || guard->grants.count || plan->file_server;
    return (traps_writes || !plan->has_mounts
                ? RULE_GROUP(RULES_FILE_METADATA) | RULE_GROUP(RULES_STAY_DUMPABLE)
                : 0) |
           (traps_writes ? RULE_GROUP(RULES_FILE_WRITES) : 0) |
           (guard->spec->files.git_secret_configs.count ? RULE_GROUP(RULES_LOOKUPS) : 0) |
           (traps_reads ? RULE_GROUP(RULES_FILE_READS) : 0) |
           (plan->file_server ? RULE_GROUP(RULES_FILE_SERVER) : 0) |
           (plan->file_server == FILE_SERVER_GOFER ? RULE_GROUP(RULES_NO_LISTENER) : 0) |
           (plan->holds || plan->recording.has_only_own_ids ? RULE_GROUP(RULES_CHDIR) : 0);
}

/* Every change to the project has to come through the mediator. */
static void plan_recording(struct guard *guard) {
    const struct recording_spec *recording = &guard->spec->files.recording;
    if (!recording->state) return;
    const char *top = recording_top(recording), *git = recording->git_directory;
    guard->plan.recording = (struct recording_plan){top, git ? git : "", recording->stage != NULL,
                                                    recording->upper != NULL, recording->has_only_own_ids};
    EACH (grant, &guard->spec->files.write)
        if ((recording_covers(recording, grant->text) || path_within(top, grant->text) ||
             (git && path_within(git, grant->text))) &&
            !strings_contain(&guard->grants, grant->text))
            PUSH(&guard->grants, grant->text);
}

void guard_plan(struct guard *guard, const struct spec *spec, const char *rundir_parent) {
    const struct file_spec *files = &spec->files;
    guard->spec = spec;
    guard->rundir_parent = rundir_parent;
    guard->held =
        (struct held_run){files->held, spec->invocation.identity.session_id, spec->invocation.account, -1};
    guard->plan.has_mounts = !rundir_parent;
    add_restrictions(guard, &files->read_deny, GUARD_DENY);
    add_restrictions(guard, &files->read_deny_patterns, GUARD_DENY);
    add_restrictions(guard, &files->write_deny, GUARD_READ_ONLY);
    add_restrictions(guard, &files->write_deny_patterns, GUARD_READ_ONLY);
    add_restrictions(guard, &files->outputs, GUARD_READ_ONLY);
    add_restrictions(guard, &files->protected, GUARD_PROTECT);
    add_restrictions(guard, &files->protected_patterns, GUARD_PROTECT);
    add_restrictions(guard, &files->git_control, GUARD_PROTECT);
    add_credential_stores(guard);
    plan_recording(guard);
    keep_top_repository(guard);
    add_git_configs(guard);
    if (rundir_parent) tool_files_guard(guard);
    /* Another run's directories carry its Landlock rights wherever they are moved. */
    if (rundir_parent && guard->grants.count)
        add(guard, GUARD_READ_ONLY, NULL, plain(rundir_parent), (pattern_list){0});
    guard->plan.holds =
        guard->plan.has_mounts && !guard->plan.file_server && files->held && guard->grants.count;
    if (guard->plan.holds && files->baseline)
        guard->plan.git_ignore = path_join(resolve_path(files->home).path, ".config/git/ignore");
    guard->plan.rule_groups = rule_groups(guard);
    if (spec->invocation.learn)
        guard->plan.rule_groups |=
            RULE_GROUP(RULES_LEARN) | (files->sockets.count ? RULE_GROUP(RULES_LEARN_SOCKETS) : 0);
}

static bool is_guarded(const struct guard *guard, const char *path) {
    EACH (grant, &guard->grants)
        if (path_within(path, *grant)) return true;
    return false;
}

bool guard_protects(const struct guard *guard, const char *path) {
    const struct file_spec *files = &guard->spec->files;
    if (!is_guarded(guard, path) || spec_access(files, path) == ACCESS_DENIED) return false;
    if (spec_forbids_writing(files, path)) return true;
    EACH (rule, &guard->found)
        if (path_within(path, *rule)) return true;
    return false;
}

/* A view is left out where the program may write the host's path, or may not see it. A path that no rule
 * names was held for git's sake. */
static bool shows_view(const struct guard *guard, const char *path) {
    const struct file_spec *files = &guard->spec->files;
    if (!is_guarded(guard, path) || spec_access(files, path) == ACCESS_DENIED) return false;
    const struct rule *rule = spec_forbids_writing(files, path);
    if (rule) return !rule->refuses;
    EACH (git, &files->git_control)
        if (!git->refuses && !rule_is_lifted(git, path)) return true;
    return false;
}

static bool holds_a_lifted_path(const struct guard *guard, const char *directory) {
    EACH (rule, &guard->plan.rules)
        EACH (lifted, &rule->lifted)
            if (rule->kind == GUARD_PROTECT && pattern_match(lifted, directory).may_hold) return true;
    return false;
}

void guard_plan_views(struct guard *guard) {
    const strings views = guard->plan.holds ? held_view_paths(guard->held.store) : (strings){0};
    EACH (view, &views)
        if (shows_view(guard, *view) && !holds_a_lifted_path(guard, *view)) PUSH(&guard->plan.views, *view);
}

static bool holds_a_guarded_grant(const struct guard *guard, const char *directory) {
    EACH (grant, &guard->grants)
        if (path_within(*grant, directory)) return true;
    return false;
}

/* If the program could rename a private directory above a grant, the grant's paths would match no deny rule.
 */
static bool holds_a_grant(const struct guard *guard, const char *directory) {
    return guard->plan.rule_groups & RULE_GROUP(RULES_FILE_READS) &&
           spec_grants_part_of(&guard->spec->files, directory);
}

/* A Landlock rule reaches all that lies beneath it, through mounts too. So the directories above a guarded
 * grant are left to the mediator as well. */
void guard_complete_plan(const struct guard *guard, struct launch_plan *plan) {
    plan->guard = guard->plan;
    plan->mediated |= guard->plan.rule_groups != 0;
    bool home_is_private = false;
    EACH (rule, &plan->rules) {
        if (!rule_writes_files(rule)) continue;
        bool is_above = holds_a_guarded_grant(guard, rule->path);
        if (!(rule->rights & RULE_PRIVATE) && (is_above || is_guarded(guard, rule->path)))
            rule->rights |= RULE_GUARDED | RULE_MEDIATED;
        if (rule->rights & RULE_PRIVATE && guard->plan.has_mounts &&
            (is_above || holds_a_grant(guard, rule->path)))
            rule->rights |= RULE_MEDIATED;
        if (guard->plan.file_server) rule->rights |= RULE_MEDIATED;
        if (plan->guard.git_ignore && path_within(plan->guard.git_ignore, rule->path))
            home_is_private = rule->rights & RULE_PRIVATE;
    }
    if (!home_is_private) plan->guard.git_ignore = "";
}
