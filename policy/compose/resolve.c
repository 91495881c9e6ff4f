#include "policy/compose/resolve.h"

#include "base/path.h"
#include "policy/compose/variables.h"
#include "policy/host/ci.h"
#include "policy/leases/lease.h"
#include "policy/rules.h"

#include <errno.h>
#include <limits.h>

struct expansion {
    const struct resolver *resolver;
    rules writable;
    struct setup_request request;
};

static void add_resolved(rules *out, struct rule rule, const char *path, bool restriction) {
    struct resolved_path *resolved = NEW(struct resolved_path);
    *resolved = resolve_path(path);
    /* A run could chmod a directory so that the next run cannot see the path inside it, and that run could
     * chmod it back. So the restriction moves up to the directory. */
    if (restriction && resolved->blocked_at) {
        struct resolved_path blocked_at = resolve_path(resolved->blocked_at);
        blocked_at.links = resolved->links;
        *resolved = blocked_at;
    }
    rule.text = resolved->path;
    rule.unresolved = path;
    rule.place = resolved;
    PUSH(out, rule);
}

static void add_pattern(rules *out, struct rule rule, struct pattern pattern) {
    add_resolved(out, rule, pattern.base, true);
    struct rule *added = &out->items[out->count - 1];
    /* If the base cannot be searched, the rule has moved up to a directory, and covers all of that. */
    if (!*pattern.glob || resolve_path(pattern.base).blocked_at) return;
    added->pattern = (struct pattern){added->text, pattern.glob, pattern.skips_packages};
    added->text = path_join(added->text, pattern.glob);
}

/* No symlink that a run could have made is followed, or it would lift the protection of another path. */
static void add_lifted(const struct expansion *expansion, rules *out, struct rule rule,
                       struct pattern pattern) {
    struct resolved_path *resolved = NEW(struct resolved_path);
    *resolved = resolve_path_parent(pattern.base);
    EACH (link, &resolved->links)
        if (rules_holding(&expansion->writable, link->path))
            diagnose_error(expansion->resolver->found, &rule.origin,
                           "%s is a symlink in a writable grant; if you mean %s, name that", link->path,
                           resolved->path);
    rule.place = resolved;
    rule.pattern = (struct pattern){resolved->path, pattern.glob, false};
    rule.text = path_join(resolved->path, pattern.glob);
    PUSH(out, rule);
}

/* `path` ends with `written`, which is the part in which a `*` is a wildcard. */
static struct pattern pattern_of(const struct rule *rule, enum list_id id, const char *path,
                                 const char *written) {
    const char *glob = rule->pattern.glob ? rule->pattern.glob : pattern_split(path_join("/", written)).glob;
    if (!list_takes_patterns(id) || !*glob) return (struct pattern){path, "", false};
    path = path_clean(path);
    return (struct pattern){path_clean(text_slice(path, strlen(path) - strlen(glob))), glob,
                            id == LIST_PROTECT && rule->origin.author == BY_PROFILE};
}

/* The rule itself stays in the list, for the names that every git directory has. */
static void add_git_control(const struct resolver *resolver, rules *out, struct rule rule) {
    EACH (name, &resolver->git->control.relative)
        add_pattern(out, rule, (struct pattern){"/", path_clean(text_format("/**/%s", *name)) + 1, false});
    rule.git_control = true;
    PUSH(out, rule);
}

void resolve_restriction(rules *out, const char *path, struct origin origin) {
    add_resolved(out, (struct rule){.origin = origin}, path, true);
}

void resolve_check_lengths(const rules *restrictions, struct diagnostics *found) {
    EACH (rule, restrictions) {
        const struct resolved_path *resolved = rule->place;
        if (!resolved || resolved->errnum != ENAMETOOLONG || strlen(resolved->path) < PATH_MAX) continue;
        diagnose_error(
            found, &rule->origin,
            "%.200s leads to a real path of %d bytes or more, which cannot be denied or protected; "
            "move it to a shorter path",
            resolved->links.count ? resolved->links.items[0].path : resolved->path, PATH_MAX);
    }
}

static strings expand(struct expansion *expansion, const struct rule *rule, enum variable variable,
                      const char *rest) {
    const struct resolver *resolver = expansion->resolver;
    const char *base = "", *problem = NULL;
    strings paths = {0};
    switch (variable) {
    case VARIABLE_GIT_DIRS: return resolver->git->directories;
    case VARIABLE_GIT_CONTROL:
        if (resolver->git->problem)
            diagnose_error(resolver->found, NULL, "cannot tell which hooks to protect: %s",
                           resolver->git->problem);
        return resolver->git->control.protected;
    case VARIABLE_CI_CONTROL:
        paths = ci_control_paths(resolver->host_env, &problem);
        if (problem)
            diagnose_error(resolver->found, NULL, "cannot tell which actions to protect: %s", problem);
        return paths;
    case VARIABLE_TOOLCHAINS: return resolver->setup ? setup_paths(resolver->setup) : paths;
    case VARIABLE_TOOL:
        if (!resolver->program) return paths;
        paths = setup_paths_of(resolver->program, &expansion->request, resolver->setup);
        tool_add_managed_paths(resolver->tool, &paths);
        return paths;
    case VARIABLE_TILDE:
    case VARIABLE_HOME: base = resolver->host_env->home; break;
    case VARIABLE_PROJECT: base = host_env_project(resolver->host_env); break;
    case VARIABLE_WORKDIR: base = resolver->host_env->workdir.path; break;
    case VARIABLE_NONE: break;
    }
    if (base)
        PUSH(&paths, text_format("%s/%s", base, rest));
    else
        diagnose_error(resolver->found, &rule->origin, "%s needs a home directory; set HOME", rule->text);
    return paths;
}

static strings with_fixed_names(const struct git_control *control) {
    strings paths = {0};
    EACH (path, &control->protected) PUSH(&paths, *path);
    EACH (path, &control->fixed) PUSH(&paths, *path);
    return paths;
}

static rules resolve_rules(struct expansion *expansion, const rules *written, enum list_id id) {
    const struct resolver *resolver = expansion->resolver;
    rules resolved = {0};
    EACH (rule, written) {
        const char *rest = NULL;
        enum variable variable = variable_split(rule->text, &rest);
        bool whole_workdir = (variable == VARIABLE_WORKDIR || variable == VARIABLE_PROJECT) && !*rest;
        if (whole_workdir && id == LIST_WRITE && rule->origin.author == BY_PROFILE &&
            host_env_holds_a_home(resolver->host_env, resolver->host_env->workdir.path))
            diagnose_error(resolver->found, NULL,
                           "%s does not grant %s, which is / or holds a whole home; run in a project's "
                           "directory, or pass --workdir",
                           rule->origin.source, resolver->host_env->workdir.path);
        rule->implicit = whole_workdir || variable > VARIABLE_PROJECT;
        if (variable > VARIABLE_PROJECT) rule->derived_from = variable_tokens[variable];
        strings paths = expand(expansion, rule, variable, rest);
        bool guards_git = variable == VARIABLE_GIT_CONTROL && (id == LIST_PROTECT || id == LIST_WRITE_DENY);
        if (guards_git) add_git_control(resolver, &resolved, *rule);
        if (variable == VARIABLE_GIT_CONTROL && !guards_git)
            paths = with_fixed_names(&resolver->git->control);
        EACH (path, &paths) {
            if (id == LIST_UNPROTECT)
                add_lifted(expansion, &resolved, *rule, pattern_of(rule, id, *path, rest));
            else if (list_takes_patterns(id))
                add_pattern(&resolved, (struct rule){.implicit = rule->implicit, .origin = rule->origin},
                            pattern_of(rule, id, *path, rest));
            else
                add_resolved(&resolved, *rule, *path, list_info[id].merge == MERGE_UNITE);
        }
    }
    return resolved;
}

static void resolve_list(struct expansion *expansion, struct document *document, enum list_id id) {
    document->lists[id].rules = resolve_rules(expansion, &document->lists[id].rules, id);
}

static bool has_paths(const struct lease *lease) {
    return !lease->is_whole && list_info[lease_scope_list(lease->domain)].entry == ENTRY_PATH;
}

static void resolve_leases(struct expansion *expansion, const struct document *document) {
    EACH (lease, &document->leases) {
        if (!has_paths(lease)) continue;
        lease->scope = resolve_rules(expansion, &lease->scope, LIST_READ);
        rules_normalise(&lease->scope);
    }
}

void resolve_list_alone(const struct host_env *host_env, struct document *document, enum list_id id,
                        struct diagnostics *found) {
    const struct resolver resolver = {host_env, NEW(struct git_repository), .found = found};
    resolve_list(&(struct expansion){.resolver = &resolver}, document, id);
}

/* Whether the cascade will leave the setting on. */
static bool is_wanted(const documents *all, enum setting_id id) {
    bool wanted = false;
    EACH (document, all) {
        const struct setting *setting = &(*document)->settings[id];
        if (setting->stated && !setting->value) return false;
        wanted |= setting->stated;
    }
    return wanted;
}

static void find_setup(struct expansion *expansion, const documents *all) {
    const struct resolver *resolver = expansion->resolver;
    struct setup_request *request = &expansion->request;
    *request = (struct setup_request){resolver->host_env,
                                      resolver->git,
                                      &expansion->writable,
                                      .wants_settings = is_wanted(all, SETTING_USER_SETTINGS),
                                      .wants_git = is_wanted(all, SETTING_GIT_IDENTITY),
                                      .found = resolver->found};
    EACH (document, all) {
        const struct list *lists = (*document)->lists;
        EACH (rule, &lists[LIST_READ].rules)
            request->wants_toolchains |= text_equal(rule->text, variable_tokens[VARIABLE_TOOLCHAINS]);
        request->ends_tls |=
            lists[LIST_HTTP].rules.count || lists[LIST_GIT].rules.count || lists[LIST_BROKERED].rules.count;
        EACH (rule, &lists[LIST_ENV].rules) PUSH(&request->passed, rule->text);
        EACH (rule, &lists[LIST_ENV_SET].rules) PUSH(&request->passed, rule->text);
        EACH (rule, &lists[LIST_BROKERED].rules) PUSH(&request->passed, rule->variable);
    }
    *resolver->setup = setup_find(request);
}

void resolve_documents(const struct resolver *resolver, const documents *all) {
    struct expansion expansion = {.resolver = resolver};
    EACH (document, all) {
        resolve_list(&expansion, *document, LIST_WRITE);
        if ((*document)->origin.author == BY_SYSTEM) continue;
        EACH (rule, &(*document)->lists[LIST_WRITE].rules) PUSH(&expansion.writable, *rule);
    }
    rules_normalise(&expansion.writable);
    find_setup(&expansion, all);
    EACH (document, all)
        for (enum list_id id = 0; id < LIST_COUNT; id++) {
            if (list_info[id].entry == ENTRY_PATH && id != LIST_WRITE)
                resolve_list(&expansion, *document, id);
            rules_normalise(&(*document)->lists[id].rules);
        }
    EACH (document, all) resolve_leases(&expansion, *document);
}

/* A symlink in `resolved` that a run could have created, and that leads out of its grant; or NULL. */
static const struct link *escaping_link(const struct resolved_path *resolved, bool for_writing,
                                        const rules *writable) {
    EACH (link, &resolved->links) {
        const struct rule *holder = rules_holding(writable, link->path);
        /* A write grant that holds its own link lets this run point the next one anywhere. */
        if (holder && (!path_within(resolved->path, holder->text) ||
                       (for_writing && path_within(link->path, resolved->path))))
            return link;
    }
    return NULL;
}

static void report_link(struct diagnostics *found, const struct origin *origin, const struct link *link,
                        const char *target) {
    diagnose_error(found, origin,
                   "%s is a symlink in a writable grant, and leads out of it; if you mean %s, name that",
                   link->path, target);
}

static rules without_escaping_links(const rules *grants, bool for_writing, const rules *writable,
                                    struct diagnostics *found) {
    rules kept = {0};
    EACH (rule, grants) {
        const struct link *escape = escaping_link(rule->place, for_writing, writable);
        if (escape && !rule->implicit) report_link(found, &rule->origin, escape, rule->text);
        /* Even inside its grant, such a link could have been pointed at a credential path. */
        EACH (link, &rule->place->links) rule->implicit |= rules_holding(writable, link->path) != NULL;
        if (!escape) PUSH(&kept, *rule);
    }
    return kept;
}

void resolve_check_links(const struct host_env *host_env, const documents *all, const rules *writable,
                         struct diagnostics *found) {
    static const enum list_id grants[] = {LIST_READ, LIST_WRITE, LIST_SOCKETS};
    const struct link *escape =
        host_env->workdir_named ? escaping_link(&host_env->workdir, true, writable) : NULL;
    if (escape) report_link(found, &(struct origin){.source = "--workdir"}, escape, host_env->workdir.path);
    EACH (document, all)
        for (size_t i = 0; i < COUNT(grants); i++) {
            rules *list = &(*document)->lists[grants[i]].rules;
            *list = without_escaping_links(list, grants[i] == LIST_WRITE, writable, found);
        }
    EACH (document, all)
        EACH (lease, &(*document)->leases)
            if (has_paths(lease))
                lease->scope =
                    without_escaping_links(&lease->scope, lease->domain == DOMAIN_WRITE, writable, found);
}
