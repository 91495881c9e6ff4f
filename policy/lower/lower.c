#include "policy/lower/lower.h"

#include "base/path.h"
#include "policy/host/system_directories.h"
#include "policy/lower/credentials.h"
#include "policy/lower/environment.h"
#include "policy/lower/network.h"
#include "policy/lower/recording.h"
#include "policy/lower/setup.h"
#include "policy/lower/tool_form.h"
#include "policy/lower/transaction.h"
#include "policy/rules.h"

#include <errno.h>

/* A grant for writing is in the list for reading too. */
static void warn_of_pattern(struct spec *spec, const struct rule *grant) {
    const char *warning =
        text_format("%s: %s grants nothing: a grant takes no pattern, so name each path, or their directory",
                    origin_text(&grant->origin), grant->text);
    if (!strings_contain(&spec->warnings, warning)) PUSH(&spec->warnings, warning);
}

static rules existing(const struct lowering *lowering, enum list_id id, enum domain domain) {
    rules kept = {0};
    EACH (rule, rules_of(lowering, id)) {
        const char *problem = rule->place->mode ? NULL : strerror(rule->place->errnum);
        if (problem && !rule->implicit && strchr(rule->text, '*')) {
            problem = "a grant takes no pattern";
            warn_of_pattern(lowering->spec, rule);
        }
        if (!problem && id == LIST_SOCKETS && !S_ISSOCK(rule->place->mode)) problem = "not a socket";
        if (!problem)
            PUSH(&kept, *rule);
        else if (id != LIST_READ || !rules_find(rules_of(lowering, LIST_WRITE), rule->text))
            notes_add(&lowering->spec->gaps, domain, "skipped the grant of %s: %s", rule->text, problem);
    }
    return kept;
}

static bool applies_to_a_grant(const struct rule *rule, const rules *grants) {
    const struct pattern pattern = rule_pattern(rule);
    if (!rule->git_control && rules_holding(grants, pattern.base)) return !rule_is_lifted(rule, pattern.base);
    if (!rule->git_control && !*pattern.glob) return false;
    EACH (grant, grants)
        if ((rule->git_control || pattern_match(&pattern, grant->text).may_hold) &&
            !rule_is_lifted(rule, grant->text))
            return true;
    return false;
}

/* aasm's own restrictions need a requirement only where they lie inside a grant. */
static rules relevant(const rules *restrictions, const rules *grants) {
    rules kept = {0};
    EACH (rule, restrictions)
        if (!(rule->implicit || rule->lifted || rule->origin.author == BY_AASM) ||
            applies_to_a_grant(rule, grants))
            PUSH(&kept, *rule);
    return kept;
}

static void sort_restrictions(const rules *list, struct file_spec *files, rules *paths,
                              rules *with_patterns) {
    EACH (rule, list) {
        rule->refuses = paths == &files->write_deny;
        if (rule->git_control && applies_to_a_grant(rule, &files->write)) PUSH(&files->git_control, *rule);
        if (rule->git_control || rule_is_lifted(rule, rule_pattern(rule).base)) continue;
        PUSH(rule->pattern.base || rule->lifted ? with_patterns : paths, *rule);
    }
}

/* A mistyped name would leave the real file readable. */
static void warn_of_absent_denials(struct spec *spec) {
    EACH (rule, &spec->files.read_deny)
        if (rule->origin.author == BY_FLAG && rule->place->errnum == ENOENT)
            PUSH(&spec->warnings,
                 text_format("--deny %s: it does not exist; it is denied if it appears", rule->text));
}

static void lower_restrictions(const struct lowering *lowering) {
    struct file_spec *files = &lowering->spec->files;
    sort_restrictions(rules_of(lowering, LIST_READ_DENY), files, &files->read_deny,
                      &files->read_deny_patterns);
    sort_restrictions(rules_of(lowering, LIST_WRITE_DENY), files, &files->write_deny,
                      &files->write_deny_patterns);
    sort_restrictions(rules_of(lowering, LIST_PROTECT), files, &files->protected, &files->protected_patterns);
    warn_of_absent_denials(lowering->spec);
}

static void lower_files(const struct lowering *lowering) {
    struct file_spec *files = &lowering->spec->files;
    const struct setting *baseline = &lowering->effective->settings[SETTING_BASELINE];
    files->baseline = !baseline->stated || baseline->value;
    files->unreadable = restricts(lowering, "file_read") || state_of(lowering, LIST_READ) == STATE_EMPTY;
    files->unwritable = restricts(lowering, "file_write") || state_of(lowering, LIST_WRITE) == STATE_EMPTY;
    if (!files->unreadable) {
        rules writable = existing(lowering, LIST_WRITE, DOMAIN_WRITE);
        files->read = existing(lowering, LIST_READ, DOMAIN_READ);
        EACH (rule, &writable) PUSH(&files->read, *rule);
        rules_normalise(&files->read);
        if (!files->unwritable) files->write = writable;
    }
    lower_restrictions(lowering);

    rules read_deny = relevant(rules_of(lowering, LIST_READ_DENY), &files->read),
          write_deny = relevant(rules_of(lowering, LIST_WRITE_DENY), &files->write),
          protected = relevant(rules_of(lowering, LIST_PROTECT), &files->write);
    require_scope(lowering, CONTROL_READ_SCOPE,
                  files->unreadable ? STATE_EMPTY : state_of(lowering, LIST_READ), &files->read);
    require_rules(lowering, CONTROL_READ_DENY, "deny", &read_deny);
    require_scope(lowering, CONTROL_WRITE_SCOPE,
                  files->unwritable ? STATE_EMPTY : state_of(lowering, LIST_WRITE), &files->write);
    require_rules(lowering, CONTROL_WRITE_DENY, "deny", &write_deny);
    require_rules(lowering, CONTROL_WRITE_PROTECT, "protect", &protected);
    if (restricts(lowering, "file_delete")) {
        rules deletion = {0};
        PUSH(&deletion, (struct rule){.text = "file_delete"});
        require_rules(lowering, CONTROL_NO_DELETION, "deny", &deletion);
    }
}

static void lower_home(const struct policy *policy, const struct host_env *host_env,
                       struct state_dirs state_dirs, struct file_spec *files) {
    const struct setting *settings = policy->effective->settings;
    /* Service accounts have homes such as / or /usr/sbin, which a private home must not cover. */
    const char *real = host_env->real_home;
    bool usable =
        real && real[1] && !path_is_system(real) && !path_within(real, "/dev") && !path_within(real, "/proc");
    files->home = usable ? host_env->home : "/home/aasm";
    files->credential_paths = policy->credential_paths;
    files->tool = policy->tool;
    files->git = &policy->git;
    files->host_env = host_env;
    files->held = state_dirs.held;
    if (settings[SETTING_CACHE].value && !files->unwritable) {
        files->cache = state_dirs.cache;
        if (files->tool && files->tool->state.count) files->tool_state = state_dirs.tool_state;
    }
}

static void lower_syscalls(const struct lowering *lowering) {
    const rules *allowed = rules_of(lowering, LIST_SYSCALLS),
                *denied = rules_of(lowering, LIST_SYSCALLS_DENY);
    if (state_of(lowering, LIST_SYSCALLS) != STATE_ABSENT)
        require_scope(lowering, CONTROL_SYSCALLS_ALLOW, state_of(lowering, LIST_SYSCALLS), allowed);
    require_rules(lowering, CONTROL_SYSCALLS_DENY, "deny", denied);
    rules built_in = {0};
    PUSH(&built_in, (struct rule){.text = "built-in list", .origin.author = BY_AASM});
    require_rules(lowering, CONTROL_SYSCALLS_BUILT_IN, "permit-only", &built_in);
    lowering->spec->syscalls_allowed = rules_texts(allowed);
    lowering->spec->syscalls_denied = rules_texts(denied);
    /* Leaving agent_spawn out of an allow list does not deny it: Agent Assembly's policies rely on that. */
    if (restricts(lowering, "terminal_exec") ||
        rules_find(rules_of(lowering, LIST_CAPABILITIES_DENY), "agent_spawn"))
        require(lowering, CONTROL_NO_PROCESSES, true);
}

static void lower_authority(const struct lowering *lowering) {
    struct spec *spec = lowering->spec;
    require_scope(lowering, CONTROL_IPC, state_of(lowering, LIST_SOCKETS), &spec->files.sockets);
    require_scope(lowering, CONTROL_ENVIRONMENT, state_of(lowering, LIST_ENV), rules_of(lowering, LIST_ENV));
}

static void lower_selection(const struct lowering *lowering) {
    struct spec *spec = lowering->spec;
    spec->boundaries = state_of(lowering, LIST_BOUNDARIES) == STATE_ABSENT ? ~0U : 0;
    for (unsigned boundary = 0; boundary_tokens[boundary]; boundary++)
        if (rules_find(rules_of(lowering, LIST_BOUNDARIES), boundary_tokens[boundary]))
            spec->boundaries |= 1U << boundary;
    spec->minimum_failure = lowering->effective->settings[SETTING_MIN_FAILURE];
    spec->minimum_support = lowering->effective->settings[SETTING_MIN_SUPPORT];
}

_Static_assert(CONTROL_TMP_BYTES - CONTROL_MEMORY == SETTING_TMP_BYTES - SETTING_MEMORY,
               "one control for each ceiling");

bool policy_lower(const struct policy *policy, const struct host_env *host_env,
                  const struct invocation *invocation, struct state_dirs state_dirs, struct spec *out,
                  struct diagnostics *found) {
    *out = (struct spec){.invocation = *invocation, .workdir = host_env->workdir, .leases = policy->leases};
    const struct lowering lowering = {policy->effective, out};
    lower_files(&lowering);
    lower_home(policy, host_env, state_dirs, &out->files);
    lower_recording(&lowering, state_dirs);
    lower_transaction(&lowering, state_dirs, found);
    out->files.sockets = existing(&lowering, LIST_SOCKETS, DOMAIN_IPC);
    lower_setup_files(policy, out, found);
    lower_network(&lowering, policy, host_env, found);
    lower_syscalls(&lowering);
    lower_authority(&lowering);
    for (unsigned i = 0; i <= SETTING_TMP_BYTES - SETTING_MEMORY; i++)
        require_limit(&lowering, CONTROL_MEMORY + i, SETTING_MEMORY + i);
    lower_selection(&lowering);
    out->unmapped = rules_texts(rules_of(&lowering, LIST_UNMAPPED));
    environment_lower(policy, host_env, out, found);
    lower_setup_variables(policy, out);
    lower_credentials(&lowering, &policy->secrets, found);
    if (policy->tool) lower_tool_form(policy, host_env, out, found);
    if (spec_access(&out->files, host_env->workdir.path) == ACCESS_DENIED)
        diagnose_error(found, NULL,
                       "the working directory %s is denied, or is a credential store; run elsewhere, or name "
                       "it with --read",
                       host_env->workdir.path);
    return !found->error_count;
}
