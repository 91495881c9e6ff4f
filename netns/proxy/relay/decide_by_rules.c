#include "netns/proxy/relay/decide_by_rules.h"

#include "netns/proxy/git/lfs.h"
#include "netns/proxy/git/push.h"

#include <stdio.h>

const char *overriding_field(struct bytes fields) {
    static const char *const names[] = {"x-http-method-override",
                                        "x-http-method",
                                        "x-method-override",
                                        "x-original-method",
                                        "x-original-url",
                                        "x-original-uri",
                                        "x-rewrite-url",
                                        "x-forwarded-uri",
                                        "x-forwarded-prefix",
                                        "x-forwarded-host",
                                        NULL};
    for (struct http_field field; fields.length && http_take_field(&fields, &field);) {
        int index = words_find(names, http_name_for_servers(field.name));
        if (index >= 0) return names[index];
    }
    return NULL;
}

static const char *overriding_parameter(struct bytes query) {
    static const char *const names[] = {"_method", "_httpmethod", "x-http-method-override", "$httpmethod",
                                        NULL};
    for (struct http_parameter parameter; http_take_parameter(&query, &parameter);)
        if (words_find(names, parameter.name) >= 0) return parameter.name;
    return NULL;
}

static bool is_encoded(const struct http_request *request) {
    struct bytes coding;
    return request->has_other_codings || http_find_field(request->fields, "content-encoding", &coding);
}

/* Returns NULL, or what is wrong. `facts->knows_body` stays false if more is needed. */
static const char *read_body(enum git_request kind, const struct request_body *body,
                             struct request_facts *facts, struct push *push) {
    if (kind == GIT_LFS_BATCH) {
        if (!body->is_whole && body->start.length <= MAX_LFS_BATCH_BYTES) return NULL;
        facts->lfs_operation = lfs_operation(body->start);
        facts->knows_body = facts->lfs_operation != NULL;
        return facts->knows_body ? NULL : "its LFS batch is not JSON of at most 1 MiB with one operation";
    }
    const char *problem = push_parse(body->start, push);
    facts->knows_body = push->is_whole;
    EACH (update, &push->updates) PUSH(&facts->updates, *update);
    return problem || push->is_whole || !body->is_whole ? problem : "its push ends among its commands";
}

static const char *branch_of(const struct ref_update *update) {
    const char *branch = update ? text_after(update->ref, "refs/heads/") : "BRANCH";
    return branch ? branch : update->ref;
}

/* A grant is offered only if it would allow this request, and no more. */
static struct decision refusal(const struct ruling *ruling, const struct endpoint *to,
                               const struct request_facts *facts, struct bytes path) {
    char text[ENDPOINT_TEXT_SIZE];
    const char *host = endpoint_text(to, text), *repository = NULL, *origin = ruling->rule->origin,
               *grant = NULL;
    enum git_request kind = request_rules_git(facts, &repository);
    const struct ref_update *update = ruling->update;
    struct decision decision;
    if (kind == GIT_NONE || (ruling->rule->kind == RULE_HTTP && !strstr(facts->query, "service=git-"))) {
        decision = decision_refusing(VERDICT_HTTP_RULE, "no rule of %s allows %s", origin,
                                     facts->upgrades ? "an upgrade there" : "it");
        if (!memchr(path.data, '*', path.length))
            grant = text_format("%s %s%.*s", facts->upgrades ? "*" : facts->method, host, (int)path.length,
                                (const char *)path.data);
    } else if (kind == GIT_FETCH || (kind == GIT_LFS_BATCH && !facts->knows_body)) {
        decision =
            decision_refusing(VERDICT_FETCH_RULE, "no rule of %s allows fetching that repository", origin);
        grant = text_format("%s%s", host, repository);
    } else if (update && update->deletes) {
        decision =
            decision_refusing(VERDICT_PUSH_RULE, "it deletes %s, which no git rule allows", update->ref);
    } else {
        decision = decision_refusing(VERDICT_PUSH_RULE, "no rule of %s allows pushing %s", origin,
                                     update ? update->ref : "to that repository");
        grant = text_format("%s%s#%s", host, repository, branch_of(update));
    }
    if (grant && ruling->rule->takes_flags && strlen(grant) < sizeof decision.grant &&
        !(repository && strchr(repository, '*')))
        snprintf(decision.grant, sizeof decision.grant, "%s", grant);
    return decision;
}

/* Some servers do not read the body of a GET, and take it for the next request. */
static struct decision decide_body_of_get(const struct network_spec *network, const struct endpoint *to,
                                          struct request_facts facts, struct bytes path,
                                          const struct request_body *body) {
    facts.method = "POST";
    const struct ruling ruling = request_rules_judge(network, to, &facts);
    if (ruling.outcome == RULING_ALLOWED) return (struct decision){.verdict = VERDICT_ALLOWED};
    if (!body->start.length) return (struct decision){.needs_body = true};
    struct decision decision = refusal(&ruling, to, &facts, path);
    snprintf(decision.detail, sizeof decision.detail, "it has a body, and no rule of %s allows POST there",
             ruling.rule->origin);
    return decision;
}

static bool is_get_with_body(const struct request_facts *facts, const struct request_body *body) {
    return (text_equal(facts->method, "GET") || text_equal(facts->method, "HEAD")) &&
           (body->start.length || !body->is_whole);
}

struct decision decide_by_rules(const struct network_spec *network, const struct endpoint *to,
                                const struct http_request *request, const struct request_body *body) {
    const struct bytes path = http_path_of(request->path), query = http_query_of(request->path);
    struct request_facts facts = {text_slice(request->method.data, request->method.length),
                                  text_slice(query.data, query.length),
                                  .upgrades = http_upgrade_passes(request)};
    struct push push = {0};
    const char *problem = request_path_read(path, &facts.path), *override = overriding_field(request->fields),
               *unused = NULL;
    if (problem) return decision_refusing(VERDICT_HTTP_RULE, "%s", problem);
    if (override || (override = overriding_parameter(query)))
        return decision_refusing(VERDICT_HTTP_RULE, "%s could make the server read another request",
                                 override);
    struct ruling ruling = request_rules_judge(network, to, &facts);
    if (ruling.outcome == RULING_NEEDS_BODY) {
        problem = is_encoded(request) ? "its body is compressed, and so is not read"
                                      : read_body(request_rules_git(&facts, &unused), body, &facts, &push);
        if (problem) return decision_refusing(VERDICT_PUSH_RULE, "%s", problem);
        if (!facts.knows_body) return (struct decision){.needs_body = true};
        ruling = request_rules_judge(network, to, &facts);
    }
    if (ruling.outcome == RULING_ALLOWED && is_get_with_body(&facts, body))
        return decide_body_of_get(network, to, facts, path, body);
    struct decision decision = {.verdict = VERDICT_ALLOWED};
    if (push.unsupported) decision = decision_refusing(VERDICT_PUSH_RULE, "%s", push.unsupported);
    if (ruling.outcome != RULING_ALLOWED) decision = refusal(&ruling, to, &facts, path);
    decision.is_about_refs = push.is_whole && push.wants_report;
    return decision;
}
