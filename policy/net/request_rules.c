#include "policy/net/request_rules.h"

/* The requests of git's HTTP protocols and of Git LFS, by what follows the repository in the path. */
static const struct git_endpoint {
    const char *method, *tail;
    const char *query; /* NULL for any */
    enum git_request kind;
} git_endpoints[] = {
    {"GET", "/info/refs", "service=git-upload-pack", GIT_FETCH},
    {"GET", "/info/refs", "service=git-receive-pack", GIT_BEFORE_PUSH},
    {"POST", "/git-upload-pack", "", GIT_FETCH},
    {"POST", "/git-receive-pack", "", GIT_PUSH},
    {"POST", "/info/lfs/objects/batch", "", GIT_LFS_BATCH},
    {"GET", "/info/lfs/**", NULL, GIT_FETCH},
    {"PUT", "/info/lfs/objects/**", NULL, GIT_BEFORE_PUSH},
    {"POST", "/info/lfs/**/verify", NULL, GIT_BEFORE_PUSH},
    {"POST", "/info/lfs/locks/**", "", GIT_BEFORE_PUSH},
    {"GET", "/gitlab-lfs/objects/**", NULL, GIT_FETCH},
    {"PUT", "/gitlab-lfs/objects/**", NULL, GIT_BEFORE_PUSH},
    /* The dumb protocol. */
    {"GET", "/info/refs", "", GIT_FETCH},
    {"GET", "/HEAD", "", GIT_FETCH},
    {"GET", "/objects/*/*", "", GIT_FETCH},
};

static const char *without_git_suffix(const char *repository) {
    return text_ends_with(repository, ".git") ? text_slice(repository, strlen(repository) - strlen(".git"))
                                              : repository;
}

/* A path that servers could read in two ways is no git request, since git sends none. */
static bool has_one_reading(const struct request_path *path) {
    return text_equal(path->readings[READING_LITERAL], path->readings[READING_DECODED]) &&
           !strpbrk(path->readings[READING_DECODED], ";?#%");
}

enum git_request request_rules_git(const struct request_facts *facts, const char **repository) {
    const char *path = facts->path.readings[READING_DECODED];
    if (facts->upgrades || !has_one_reading(&facts->path)) return GIT_NONE;
    for (const struct git_endpoint *endpoint = git_endpoints; endpoint < git_endpoints + COUNT(git_endpoints);
         endpoint++) {
        if (!text_equal(facts->method, endpoint->method) ||
            (endpoint->query && !text_equal(facts->query, endpoint->query)))
            continue;
        const char *fixed = text_slice(endpoint->tail, strcspn(endpoint->tail, "*")),
                   *tail = strstr(path, fixed);
        if (!tail || tail == path || !name_matches(tail, endpoint->tail)) continue;
        /* Servers route by the end of the path, where a wildcard must not hide another service. */
        if (endpoint->kind != GIT_PUSH && strstr(path, "git-receive-pack")) return GIT_NONE;
        *repository = without_git_suffix(text_slice(path, (size_t)(tail - path)));
        return endpoint->kind;
    }
    return GIT_NONE;
}

/* An upgraded connection carries anything, so it needs a rule for every method. */
static bool http_rule_allows(const struct request_rule *rule, const struct request_facts *facts) {
    bool method =
        !rule->methods.count || (!facts->upgrades && strings_contain(&rule->methods, facts->method)) ||
        (!facts->upgrades && text_equal(facts->method, "HEAD") && strings_contain(&rule->methods, "GET"));
    return method && request_path_matches(&facts->path, rule->path);
}

static bool may_update(const strings *branches, const struct ref_update *update) {
    EACH (branch, branches) {
        const char *pattern = text_after(*branch, "refs/") ? *branch : text_format("refs/heads/%s", *branch);
        if (!update->deletes && name_matches(update->ref, pattern)) return true;
    }
    return false;
}

/* What one tier's rules grant to a request. */
struct grants {
    const struct request_rule *rule;
    bool by_http, fetches;
    strings branches;
};

static struct grants grants_of(const struct network_spec *network, const struct endpoint *to, uint32_t tier,
                               const struct request_facts *facts, const char *repository) {
    struct grants grants = {0};
    EACH (rule, &network->rules) {
        if (rule->tier != tier || !network_rule_governs(rule, to)) continue;
        if (!grants.rule || (rule->kind == RULE_GIT) == (repository != NULL)) grants.rule = rule;
        if (rule->kind == RULE_HTTP) {
            grants.by_http |= http_rule_allows(rule, facts);
        } else if (repository && name_matches(repository, without_git_suffix(percent_decoded((struct bytes){
                                                              rule->path, strlen(rule->path)})))) {
            grants.fetches = true;
            EACH (branch, &rule->branches) PUSH(&grants.branches, *branch);
        }
    }
    return grants;
}

static struct ruling judge_tier(const struct grants *grants, enum git_request kind,
                                const struct request_facts *facts) {
    const struct ruling allowed = {RULING_ALLOWED, .rule = NULL},
                        refused = {RULING_REFUSED, .rule = grants->rule};
    bool pushes = grants->branches.count;
    if (grants->by_http) return allowed;
    if (!grants->fetches) return refused;
    if (kind == GIT_FETCH || (pushes && kind != GIT_PUSH)) return allowed;
    if (!pushes && kind != GIT_LFS_BATCH) return refused;
    if (!facts->knows_body) return (struct ruling){RULING_NEEDS_BODY, .rule = grants->rule};
    if (kind == GIT_LFS_BATCH) return text_equal(facts->lfs_operation, "download") ? allowed : refused;
    EACH (update, &facts->updates)
        if (!may_update(&grants->branches, update))
            return (struct ruling){RULING_REFUSED, grants->rule, update};
    return allowed;
}

struct ruling request_rules_judge(const struct network_spec *network, const struct endpoint *to,
                                  const struct request_facts *facts) {
    const char *repository = NULL;
    enum git_request kind = request_rules_git(facts, &repository);
    struct ruling worst = {RULING_ALLOWED, .rule = NULL};
    VEC(uint32_t) judged = {0};
    EACH (rule, &network->rules) {
        bool is_new = network_rule_governs(rule, to);
        EACH (tier, &judged) is_new &= *tier != rule->tier;
        if (!is_new) continue;
        PUSH(&judged, rule->tier);
        const struct grants grants = grants_of(network, to, rule->tier, facts, repository);
        const struct ruling ruling = judge_tier(&grants, kind, facts);
        /* A refusal that no flag gets past is the one to tell of. */
        if (ruling.outcome > worst.outcome ||
            (ruling.outcome == RULING_REFUSED && ruling.rule && !ruling.rule->takes_flags))
            worst = ruling;
    }
    return worst;
}
