#include "policy/compose/compose.h"

#include "base/path.h"
#include "policy/compose/cascade.h"
#include "policy/compose/git_hosts.h"
#include "policy/compose/resolve.h"
#include "policy/host/credential_paths.h"
#include "policy/leases/lease.h"
#include "policy/parse/load.h"
#include "policy/rules.h"

#include <errno.h>
#include <limits.h>

struct composer {
    const struct host_env *host_env;
    struct loader loader;
    struct diagnostics *found;
    documents tiers;
    struct document *profiles, *flags;
};

static bool states_anything(const struct document *document) {
    for (enum list_id id = 0; id < LIST_COUNT; id++)
        if (document->lists[id].state != STATE_ABSENT) return true;
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (document->settings[id].stated) return true;
    return false;
}

/* A credential binding in the operator's last document, a profile or a flag also allows its host. */
static void allow_bound_hosts(const struct document *from, struct document *into) {
    EACH (rule, &from->lists[LIST_BROKERED].rules) {
        document_close_network(into, rule->origin);
        struct rule entry = rule_of_host(*rule->host, rule->origin);
        entry.implicit = true;
        document_add(into, LIST_HOSTS, entry);
    }
}

static void load_all(struct composer *composer, const struct policy_request *request) {
    struct loader *loader = &composer->loader;
    if (request->tiers) {
        EACH (tier, request->tiers) PUSH(&composer->tiers, *tier);
        return;
    }
    load_system(loader, &composer->tiers);
    EACH (file, &request->files) load_path(loader, *file, BY_OPERATOR, &composer->tiers);
    if (!request->files.count)
        load_default(loader, host_env_getenv(composer->host_env, "AA_POLICY"), &composer->tiers);
    struct origin asker = {.author = BY_FLAG, .source = "--profile"};
    EACH (profile, &request->profiles) load_profile(loader, *profile, &asker, composer->profiles);
    allow_bound_hosts(composer->profiles, composer->profiles);
    document_merge(composer->flags, &request->flags);
}

/* NULL if there is none. */
static struct document *last_operator_tier(const documents *tiers) {
    struct document *last = tiers->count ? tiers->items[tiers->count - 1] : NULL;
    return last && last->origin.author == BY_OPERATOR ? last : NULL;
}

static void note_secret_names(const struct document *document, struct policy *out) {
    EACH (rule, &document->lists[LIST_BROKERED].rules) PUSH(&out->secret_names, rule->variable);
    strings_sort_unique(&out->secret_names);
}

static void add_tool(struct composer *composer, const char *name, struct policy *out) {
    struct document *profile = NEW(struct document), *last = last_operator_tier(&composer->tiers);
    load_profile(&composer->loader, name, NULL, profile);
    if (composer->found->error_count) return;
    if (!profile->tool) {
        diagnose_error(
            composer->found, NULL,
            "the profile %s has no tool_form, and so names no program; write: aasm run --profile %s exec -- "
            "PROGRAM",
            name, name);
        return;
    }
    allow_bound_hosts(profile, profile);
    note_secret_names(profile, out);
    documents stated = {0};
    cascade_keep_unstated(profile, &stated, composer->flags);
    EACH (tier, &composer->tiers) {
        /* A profile in the user's home must not widen the system policy. */
        if ((*tier)->includes_tool && (*tier)->origin.author == BY_SYSTEM && load_has_profile(NULL, name))
            load_profile(&composer->loader, name, NULL, *tier);
        if ((*tier)->origin.author != BY_OPERATOR) continue;
        if ((*tier)->includes_tool) document_merge(*tier, profile);
        PUSH(&stated, *tier);
    }
    cascade_keep_unstated(profile, &stated, composer->flags);
    document_merge(last ? last : composer->profiles, profile);
    out->tool = profile->tool;
    out->program = tool_find(out->tool, composer->host_env);
}

/* Profiles and flags add to the operator's last document, or form it. */
static void add_command_line(struct composer *composer, const struct policy_request *request,
                             struct policy *out) {
    struct document *additions = NEW(struct document);
    additions->origin = (struct origin){.author = BY_FLAG, .source = "the command line"};
    document_merge(additions, composer->profiles);
    document_merge(additions, composer->flags);
    EACH (tier, &composer->tiers) {
        PUSH(&out->sources, (*tier)->origin.source);
        out->has_system_tier |= (*tier)->origin.author == BY_SYSTEM;
        if ((*tier)->origin.author == BY_SYSTEM || tier + 1 < composer->tiers.items + composer->tiers.count)
            PUSH(&out->mandated, *tier);
    }
    if (request->tool) PUSH(&out->sources, text_format("profile %s", request->tool));
    EACH (profile, &request->profiles) PUSH(&out->sources, text_format("profile %s", *profile));
    if (states_anything(composer->flags)) PUSH(&out->sources, "flags");
    documents *tiers = &composer->tiers;
    if (!states_anything(additions)) return;
    if (last_operator_tier(tiers)) {
        cascade_extend(tiers, additions);
        return;
    }
    for (enum list_id id = 0; id < LIST_COUNT; id++) rules_normalise(&additions->lists[id].rules);
    PUSH(tiers, additions);
}

/* A system policy may permit a credential path or a brokered secret, but that does not request it for the
 * user. */
static void make_system_grants_implicit(const documents *tiers) {
    static const enum list_id grants[] = {LIST_READ, LIST_WRITE};
    bool narrowed = false;
    EACH (tier, tiers)
        for (size_t i = 0; i < COUNT(grants); i++)
            narrowed |=
                (*tier)->origin.author != BY_SYSTEM && (*tier)->lists[grants[i]].state != STATE_ABSENT;
    EACH (tier, tiers)
        for (size_t i = 0; i < COUNT(grants) && narrowed; i++)
            EACH (rule, &(*tier)->lists[grants[i]].rules) rule->implicit |= rule->origin.author == BY_SYSTEM;
    EACH (tier, tiers)
        EACH (rule, &(*tier)->lists[LIST_BROKERED].rules) rule->optional |= rule->origin.author == BY_SYSTEM;
}

static void guard(struct document *guards, enum list_id id, const char *path, const char *what) {
    struct origin origin = {.author = BY_AASM, .source = text_format("aasm's guard on %s", what)};
    if (!path) return;
    document_state(guards, id, origin);
    guards->lists[id].state = STATE_LISTED;
    resolve_restriction(&guards->lists[id].rules, path, origin);
}

/* Denies the real path, since the file may be given as /dev/fd/N. A pipe has no path to deny. */
static void guard_secret(struct document *guards, const char *path) {
    char real[PATH_MAX];
    if (path && realpath(path, real))
        guard(guards, LIST_READ_DENY, text_format("%s", real), "a brokered secret");
}

/* The program must not read a secret's file, nor change the certificates by which the next run verifies the
 * secret's host. */
static void guard_secrets(const struct composer *composer, const strings *names, struct document *guards) {
    EACH (tier, &composer->tiers)
        EACH (rule, &(*tier)->lists[LIST_SECRET_FILES].rules) guard_secret(guards, rule->text);
    EACH (name, names) guard_secret(guards, secrets_named_file(composer->host_env, *name));
    if (names->count) guard(guards, LIST_PROTECT, secrets_roots_file(composer->host_env), "$SSL_CERT_FILE");
}

static bool protects_git(const documents *tiers) {
    static const enum list_id lists[] = {LIST_PROTECT, LIST_WRITE_DENY};
    EACH (tier, tiers)
        for (size_t i = 0; i < COUNT(lists); i++)
            EACH (rule, &(*tier)->lists[lists[i]].rules)
                if (rule->git_control) return true;
    return false;
}

/* The next run's ${GIT_DIRS} follows them. Under ${GIT_CONTROL} their content is checked instead, so that
 * worktrees and submodules can come and go; but the pointer at the top of a grant always stays. */
static void guard_git_pointers(const struct composer *composer, const struct policy *policy,
                               struct document *guards) {
    if (!protects_git(&composer->tiers))
        EACH (pointer, &policy->git.control.pointers)
            guard(guards, LIST_WRITE_DENY, *pointer, "git's pointer files");
    EACH (tier, &composer->tiers)
        EACH (rule, &(*tier)->lists[LIST_WRITE].rules) {
            const char *dot_git = path_join(rule->text, ".git");
            if (S_ISREG(resolve_path(dot_git).mode))
                guard(guards, LIST_WRITE_DENY, dot_git, "git's pointer files");
        }
}

/* Rules that aasm always adds, so that one run cannot widen what the next one may do. */
static struct document *built_in_guards(const struct composer *composer, const struct policy *policy) {
    const struct host_env *host_env = composer->host_env;
    struct document *guards = NEW(struct document);
    guards->origin = (struct origin){.author = BY_AASM, .source = "aasm"};
    guard(guards, LIST_READ_DENY, host_env->state, "its state directory");
    guard(guards, LIST_READ_DENY, host_env_path(host_env, "/", "~/.aasm"), "its state directory");
    guard(guards, LIST_PROTECT, host_env_path(host_env, "/", "~/.aasm"), "policies");
    guard(guards, LIST_PROTECT, "/etc/aasm", "policies");
    EACH (file, &composer->loader.used)
        if (!path_within(resolve_path(*file).path, "/proc")) guard(guards, LIST_PROTECT, *file, "policies");
    EACH (path, &host_env->masked)
        guard(guards, LIST_READ_DENY, *path, "the host's receipts, secrets and keys");
    EACH (program, &host_env->programs) guard(guards, LIST_PROTECT, *program, "its own programs");
    guard_secrets(composer, &policy->secret_names, guards);
    const char *tool_home =
        policy->tool && policy->tool->state_env ? host_env_getenv(host_env, policy->tool->state_env) : NULL;
    if (tool_home)
        guard(guards, LIST_PROTECT, host_env_path(host_env, host_env->cwd, tool_home),
              "the tool's own settings");
    guard_git_pointers(composer, policy, guards);
    for (enum list_id id = 0; id < LIST_COUNT; id++) rules_normalise(&guards->lists[id].rules);
    return guards;
}

/* A tier lifts only what the profiles that it includes protect. */
static void lift_protection(struct document *tier) {
    pattern_list *lifted = NEW(pattern_list);
    EACH (rule, &tier->lists[LIST_UNPROTECT].rules) PUSH(lifted, rule_pattern(rule));
    EACH (rule, &tier->lists[LIST_PROTECT].rules) {
        if (rule->origin.author != BY_PROFILE) continue;
        rule->lifted = lifted->count ? lifted : NULL;
        rule->liftable = tier->takes_flags;
    }
}

static const struct rule *protector_of(const rules *list, const char *path) {
    const struct rule *protector = rules_matching(list, path);
    if (protector || !strstr(text_format("%s/", path), "/.git/")) return protector;
    EACH (rule, list)
        if (rule->git_control && !rule_is_lifted(rule, path)) return rule;
    return NULL;
}

static const char *cure_for_protection(const struct document *tier, enum list_id id,
                                       const struct rule *rule) {
    if (rule->origin.author == BY_AASM) return "change that path outside the sandbox";
    if (rule->origin.author != BY_PROFILE || id != LIST_PROTECT) return "remove that rule";
    return text_format("add the path to %s in %s", list_info[LIST_UNPROTECT].key, tier->origin.source);
}

static void check_flag_unprotect(const struct composer *composer, const char *path) {
    static const enum list_id lists[] = {LIST_READ_DENY, LIST_WRITE_DENY, LIST_PROTECT};
    EACH (tier, &composer->tiers)
        for (size_t i = 0; i < COUNT(lists); i++) {
            const struct rule *protector = protector_of(&(*tier)->lists[lists[i]].rules, path);
            if (!protector) continue;
            diagnose_error(composer->found, NULL,
                           "--unprotect %s: it is protected by %s; the flag lifts only what this run's own "
                           "profiles protect, so %s",
                           path, origin_text(&protector->origin),
                           cure_for_protection(*tier, lists[i], protector));
            return;
        }
}

static const struct origin *forbidding_origin(const documents *tiers, enum list_id id,
                                              const struct rule *rule) {
    EACH (tier, tiers) {
        const struct origin *origin =
            rule->request ? cascade_forbids_requests(*tier, rule) : cascade_forbids(*tier, id, rule);
        if (origin) return origin;
    }
    return NULL;
}

const struct origin *policy_forbids(const struct policy *policy, enum list_id id, const char *grant) {
    struct host_pattern pattern;
    struct rule rule = {.text = grant};
    if (id == LIST_HOSTS && host_pattern_parse(grant, &pattern)) return NULL;
    if (id == LIST_HOSTS) rule.host = &pattern;
    /* A flag adds to the grants of the last tier, and to nothing else. */
    struct document last = *policy->effective;
    last.lists[id].state = last.lists[LIST_READ].state = STATE_ABSENT;
    const struct origin *origin =
        cascade_forbids(memcpy(NEW(struct document), &last, sizeof last), id, &rule);
    return origin ? origin : forbidding_origin(&policy->mandated, id, &rule);
}

static void check_flag_grant(const struct composer *composer, enum list_id id, const struct rule *rule) {
    const struct origin *origin = forbidding_origin(&composer->tiers, id, rule);
    const char *flag = rule->origin.source;
    if (origin && !rule->optional)
        diagnose_error(composer->found, NULL, "%s %s is forbidden by %s; a flag cannot get past that", flag,
                       rule->text, origin_text(origin));
    else if (rule->place && !rule->place->mode)
        diagnose_error(
            composer->found, NULL, "%s %s: %s; %s", flag, rule->text, strerror(rule->place->errnum),
            strchr(rule->text, '*') ? "a grant takes no pattern, so name each path, or their directory"
            : rule->place->errnum == ENOENT ? "create it first, or grant its parent"
                                            : "check the path");
    else if (id == LIST_SOCKETS && rule->place && !S_ISSOCK(rule->place->mode))
        diagnose_error(composer->found, NULL, "%s %s: not a socket; name the socket itself", flag,
                       rule->text);
}

static void check_command_line(const struct composer *composer, const struct document *effective) {
    for (enum list_id id = 0; id < LIST_COUNT; id++)
        if (list_info[id].merge == MERGE_INTERSECT || id == LIST_HTTP || id == LIST_GIT)
            EACH (rule, &composer->flags->lists[id].rules) check_flag_grant(composer, id, rule);
    EACH (rule, &composer->flags->lists[LIST_UNPROTECT].rules) check_flag_unprotect(composer, rule->text);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const struct setting *asked = &composer->flags->settings[id], *limit = &effective->settings[id];
        if (asked->stated && asked->value > limit->value)
            diagnose_error(composer->found, NULL,
                           "%s %s is above the %s that %s sets; a flag can only lower it",
                           asked->origin.source, setting_text(id, asked->value),
                           setting_text(id, limit->value), origin_text(&limit->origin));
    }
    /* Broader tiers may trim a profile, but one that cannot even read its project is of no use. */
    const struct rule *project =
        rules_find(&composer->profiles->lists[LIST_READ].rules, host_env_project(composer->host_env));
    const struct origin *origin = project ? forbidding_origin(&composer->tiers, LIST_READ, project) : NULL;
    if (origin)
        diagnose_error(composer->found, NULL,
                       "%s grants %s, which is forbidden by %s; a profile cannot get past that%s",
                       project->origin.source, project->text, origin_text(origin),
                       text_equal(project->text, composer->host_env->workdir.path)
                           ? ""
                           : ", so pass --workdir . to grant less");
}

static void check_restrictions(const struct policy *policy, struct diagnostics *found) {
    for (enum list_id id = 0; id < LIST_COUNT; id++)
        if (list_info[id].entry == ENTRY_PATH && list_info[id].merge == MERGE_UNITE)
            resolve_check_lengths(&policy->effective->lists[id].rules, found);
    resolve_check_lengths(&policy->credential_paths, found);
}

static void hide_toolchain_parts(struct policy *policy) {
    rules *stores = &policy->credential_paths;
    const size_t first = stores->count;
    EACH (item, &policy->setup.items)
        if (item->kind == SETUP_HIDE)
            resolve_restriction(stores, item->name, (struct origin){BY_AASM, .source = "credential store"});
    for (size_t i = first; i < stores->count; i++) stores->items[i].implicit = true;
    rules_normalise(stores);
}

bool policy_compose(const struct policy_request *request, const struct host_env *host_env, struct policy *out,
                    struct diagnostics *found) {
    struct composer composer = {
        .host_env = host_env,
        .loader = {.home = host_env->home, .cwd = host_env->cwd, .found = found},
        .found = found,
        .profiles = NEW(struct document),
        .flags = NEW(struct document),
    };
    load_all(&composer, request);
    if (found->error_count) return false;

    *out = (struct policy){.git = git_inspect(host_env), .credential_paths = credential_paths_find(host_env)};
    if (last_operator_tier(&composer.tiers))
        allow_bound_hosts(last_operator_tier(&composer.tiers), composer.profiles);
    allow_bound_hosts(composer.flags, composer.flags);
    if (request->tool) add_tool(&composer, request->tool, out);
    if (found->error_count) return false;
    documents written = {0};
    EACH (tier, &composer.tiers) PUSH(&written, *tier);
    PUSH(&written, composer.profiles);
    PUSH(&written, composer.flags);
    resolve_documents(&(struct resolver){host_env, &out->git, found, out->tool, out->program, &out->setup},
                      &written);
    hide_toolchain_parts(out);
    add_command_line(&composer, request, out);
    if (!composer.tiers.count && !request->may_be_absent)
        diagnose_error(
            found, NULL,
            "no policy was found; in a project, start with --profile workspace, or pass --policy FILE");
    if (found->error_count) return false;

    EACH (tier, &composer.tiers) {
        (*tier)->takes_flags = !request->tiers && (*tier)->origin.author != BY_SYSTEM &&
                               tier + 1 == composer.tiers.items + composer.tiers.count;
        lift_protection(*tier);
    }
    cascade_check(&composer.tiers, found);
    if (found->error_count) return false;
    git_hosts_narrow(&composer.tiers);
    EACH (tier, &composer.tiers) note_secret_names(*tier, out);
    struct document *guards = built_in_guards(&composer, out);
    PUSH(&composer.tiers, guards);
    const struct document *tentative = cascade(&composer.tiers);
    resolve_check_links(host_env, &composer.tiers, &tentative->lists[LIST_WRITE].rules, found);
    make_system_grants_implicit(&composer.tiers);
    out->effective = cascade(&composer.tiers);
    out->leases = leases_collect(&composer.tiers, out->effective);
    check_restrictions(out, found);
    if (!found->error_count) check_command_line(&composer, out->effective);
    return !found->error_count;
}

documents policy_load_tiers(const strings *files, const struct host_env *host_env,
                            struct diagnostics *found) {
    struct loader loader = {.home = host_env->home, .cwd = host_env->cwd, .found = found};
    documents tiers = {0};
    load_system(&loader, &tiers);
    EACH (file, files) load_path(&loader, *file, BY_OPERATOR, &tiers);
    return tiers;
}

const struct document *policy_cascade_pathless(documents *tiers, const struct host_env *host_env,
                                               struct diagnostics *found) {
    struct document *additions = NEW(struct document);
    EACH (tier, tiers)
        for (enum list_id id = 0; id < LIST_COUNT; id++) {
            if (id == LIST_SECRET_FILES)
                resolve_list_alone(host_env, *tier, id, found);
            else if (list_info[id].entry == ENTRY_PATH)
                (*tier)->lists[id] = (struct list){0};
            rules_normalise(&(*tier)->lists[id].rules);
        }
    if (last_operator_tier(tiers)) allow_bound_hosts(last_operator_tier(tiers), additions);
    if (states_anything(additions)) cascade_extend(tiers, additions);
    make_system_grants_implicit(tiers);
    cascade_check(tiers, found);
    if (found->error_count) return NULL;
    git_hosts_narrow(tiers);
    return cascade(tiers);
}
