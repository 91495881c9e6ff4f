/* Records the destinations that were used, the profiles that fit them, and the run's rules on hosts. */
#include "runner/live/network.h"
#include "base/format/json_read.h"
#include "policy/parse/load.h"
#include "policy/rules.h"
#include "runner/learn/draft.h"

/* A range that is wider than this is `*` by another name. fc00::/7 is the widest private one. */
enum { SHORTEST_PREFIX = 7 };

/* A registry's profile fits if one of these was used. Its other hosts, such as storage.googleapis.com, serve
 * much else. */
static const struct {
    const char *name, *hosts;
    size_t least;
} profiles[] = {
    {"npm", "registry.npmjs.org registry.yarnpkg.com", 1},
    {"pypi", "pypi.org files.pythonhosted.org", 1},
    {"crates", "index.crates.io static.crates.io", 1},
    {"go", "proxy.golang.org sum.golang.org", 1},
    {"maven", "repo.maven.apache.org repo1.maven.org plugins.gradle.org", 1},
    {"github",
     "github.com api.github.com codeload.github.com lfs.github.com objects.githubusercontent.com "
     "raw.githubusercontent.com",
     3},
};

struct network_draft {
    struct draft *draft;
    const struct network_spec *network;
    const struct list *lists;
    VEC(struct endpoint) used;
    strings profiles;      /* that fit, as their rules' origins name them */
    host_patterns allowed; /* by those, and by the rules and the secrets that are kept */
    /* The last entry, to which a rule that differs only in a path, a branch or a host is added. */
    const char *last_identity;
    struct json_object *last;
};

static bool was_used(const struct network_draft *net, const struct host_pattern *host) {
    EACH (to, &net->used) {
        const struct host_pattern exact = endpoint_pattern(to);
        if (host_pattern_meet(host, &exact, &(struct host_pattern){0})) return true;
    }
    return false;
}

static void add_published(struct draft *draft, const struct published *port, const char *note) {
    draft_add(draft, list_info[LIST_PUBLISH].key,
              port->outside == port->inside
                  ? json_object_new_int(port->inside)
                  : json_new_text(text_format("%u:%u", port->outside, port->inside)),
              note);
}

static void add_connection(struct network_draft *net, const struct egress_event *event,
                           const struct endpoint *to) {
    if (event->subject == SUBJECT_PUBLISHED) {
        EACH (port, &net->network->published)
            if (port->inside == to->port) add_published(net->draft, port, NULL);
    } else if (egress_is_host_port(net->network, to)) {
        draft_add(net->draft, list_info[LIST_HOST_PORTS].key, json_object_new_int(to->port), NULL);
    } else if (to->port && draft_may_keep(net->draft, event->destination)) {
        PUSH(&net->used, *to);
    }
}

/* A name resolves only if some port of it is allowed. */
static void add_lookup(struct network_draft *net, struct endpoint name) {
    const struct host_pattern every_port = endpoint_pattern(&name);
    struct host_pattern both;
    if (endpoint_is_loopback(&name) || was_used(net, &every_port)) return;
    EACH (allowed, &net->network->allowed)
        if (name.port != PORT_OF_HTTPS && host_pattern_meet(allowed, &every_port, &both))
            name.port = both.port ? both.port : PORT_OF_HTTPS;
    if (name.port && draft_may_keep(net->draft, name.name)) PUSH(&net->used, name);
}

static bool reached(const struct egress_event *event, struct endpoint *out) {
    return !verdict_refuses(event->verdict) &&
           endpoint_parse(event->destination, strlen(event->destination), 0, out);
}

static void find_used(struct network_draft *net, const struct egress_log *log) {
    struct endpoint to;
    EACH (event, &log->events)
        if ((event->subject == SUBJECT_CONNECTION || event->subject == SUBJECT_PUBLISHED) &&
            reached(event, &to))
            add_connection(net, event, &to);
    EACH (event, &log->events)
        if (event->subject == SUBJECT_NAME && reached(event, &to)) add_lookup(net, to);
}

static bool meets_any(const rules *list, const rules *hosts) {
    EACH (rule, list)
        EACH (host, hosts)
            if (host_pattern_meet(rule->host, host->host, &(struct host_pattern){0})) return true;
    return false;
}

/* It would widen the run's own rules on its hosts. And a job that has a secret for a registry may publish. */
static bool conflicts(const struct network_draft *net, const char *name, const struct document *profile) {
    const rules *hosts = &profile->lists[LIST_HOSTS].rules;
    bool has_rules = profile->lists[LIST_HTTP].rules.count;
    if (has_rules && draft_had_profile(net->draft, name)) return false;
    return meets_any(&net->lists[LIST_HTTP].rules, hosts) || meets_any(&net->lists[LIST_GIT].rules, hosts) ||
           (has_rules && meets_any(&net->lists[LIST_BROKERED].rules, hosts));
}

static void choose_profiles(struct network_draft *net) {
    for (size_t i = 0; i < COUNT(profiles); i++) {
        const strings names = text_split(profiles[i].hosts, ' ');
        strings used = {0};
        struct document profile = {0};
        EACH (name, &names)
            if (was_used(net, &(struct host_pattern){HOST_NAME, *name, .port = PORT_OF_HTTPS}))
                PUSH(&used, *name);
        if (used.count < profiles[i].least) continue;
        load_profile(&(struct loader){.found = NEW(struct diagnostics)}, profiles[i].name, NULL, &profile);
        if (conflicts(net, profiles[i].name, &profile)) continue;
        EACH (host, &profile.lists[LIST_HOSTS].rules) PUSH(&net->allowed, *host->host);
        PUSH(&net->profiles, text_format("profile %s", profiles[i].name));
        draft_add(net->draft, "include", json_new_text(profiles[i].name),
                  text_format("%s%s", profile.lists[LIST_HTTP].rules.count ? "downloads only, from " : "",
                              strings_join(&used, ", ")));
    }
}

/* `value` is used only if it starts a new entry. `item` may be NULL. */
static void add_grouped(struct network_draft *net, enum list_id id, struct json_object *value,
                        const char *field, const char *item, bool is_used) {
    const char *identity = text_format("%d %d %s", id, is_used, json_object_to_json_string(value));
    if (net->last && text_equal(identity, net->last_identity))
        json_object_put(value);
    else
        draft_add(net->draft, list_info[id].key, net->last = value, is_used ? NULL : "not used");
    net->last_identity = identity;
    if (item && !json_at(net->last, field)) json_set(net->last, field, json_object_new_array());
    if (item) json_append(json_at(net->last, field), json_new_text(item));
}

static void add_request_rule(struct network_draft *net, const struct request_rule *rule,
                             struct host_pattern host) {
    struct json_object *value = json_object_new_object();
    const char *name = host_pattern_text(&host);
    if (rule->kind == RULE_GIT) {
        json_set(value, "repository", json_new_text(text_format("%s%s", name, rule->path)));
        add_grouped(net, LIST_GIT, value, "push", rule->branches.count ? rule->branches.items[0] : NULL,
                    was_used(net, &host));
    } else {
        json_set(value, "host", json_new_text(name));
        if (rule->methods.count) json_set(value, "methods", json_new_texts(&rule->methods));
        add_grouped(net, LIST_HTTP, value, "paths", rule->path, was_used(net, &host));
    }
    struct document implied = {0};
    document_allow_ruled_host(&implied, &(struct rule){.host = &host});
    EACH (entry, &implied.lists[LIST_HOSTS].rules) PUSH(&net->allowed, *entry->host);
}

static bool is_everything(const struct host_pattern *host) {
    unsigned start = address_is_v4(&host->address) ? MAPPED_BITS : 0;
    return host->kind == HOST_ANY || (host->kind == HOST_RANGE && host->prefix < start + SHORTEST_PREFIX);
}

/* One document cannot say that two tiers both have to allow a request. */
static bool has_narrower_tier(const struct network_draft *net, const struct rule *rule) {
    for (enum list_id id = LIST_HTTP; id <= LIST_GIT; id++)
        EACH (other, &net->lists[id].rules)
            if (other->tier > rule->tier && host_pattern_covers(other->host, rule->host)) return true;
    return false;
}

static void keep_request_rule(struct network_draft *net, enum list_id id, const struct rule *rule) {
    bool of_profile = rule->origin.author == BY_PROFILE;
    if (draft_is_given(net->draft, id, rule) || (of_profile && !was_used(net, rule->host))) return;
    if (has_narrower_tier(net, rule)) {
        draft_remark(net->draft, "left_out", "the rule %s, of a broader tier; keep %s in force", rule->text,
                     rule->origin.source);
    } else if (is_everything(rule->host)) {
        EACH (to, &net->used)
            if (network_rule_governs(rule->request, to))
                add_request_rule(net, rule->request, endpoint_pattern(to));
    } else if (!of_profile || !strings_contain(&net->profiles, rule->origin.source)) {
        add_request_rule(net, rule->request, *rule->host);
    }
}

static bool was_sent(const struct egress_log *log, const char *variable) {
    EACH (event, &log->events)
        if (event->subject == SUBJECT_CREDENTIAL && text_equal(event->detail, variable)) return true;
    return false;
}

static void keep_binding(struct network_draft *net, const struct rule *rule, const struct egress_log *log) {
    struct json_object *value = json_object_new_object();
    json_set(value, "env", json_new_text(rule->variable));
    if (rule->value) json_set(value, "header", json_new_text(rule->value));
    EACH (file, &net->lists[LIST_SECRET_FILES].rules)
        if (text_equal(file->value, rule->variable))
            json_set(value, "file", json_new_text(draft_path(net->draft, file->text)));
    if (rule->exclusive)
        json_set(value, "exclusive", json_object_new_boolean(rule->exclusive == EXCLUSIVE_TRUE));
    if (rule->optional) json_set(value, "optional", json_object_new_boolean(true));
    add_grouped(net, LIST_BROKERED, value, "hosts", host_pattern_text(rule->host),
                was_sent(log, rule->variable));
    PUSH(&net->allowed, *rule->host);
}

/* The proxy does not report what a name resolved to, and a private address has to be allowed beside its name.
 */
static void keep_private_range(struct network_draft *net, const struct host_pattern *range) {
    if (range->kind != HOST_RANGE || is_everything(range) || host_pattern_needs(range) == REACH_PUBLIC)
        return;
    EACH (to, &net->used) {
        if (!*to->name || egress_pin(net->network, to->name) || (range->port && range->port != to->port))
            continue;
        struct host_pattern on_port = *range;
        on_port.port = to->port;
        draft_add(net->draft, list_info[LIST_HOSTS].key, json_new_text(host_pattern_text(&on_port)),
                  "a name may have led there");
    }
}

static void add_hosts(struct network_draft *net) {
    char text[ENDPOINT_TEXT_SIZE];
    EACH (rule, &net->draft->given.effective->lists[LIST_HOSTS].rules) PUSH(&net->allowed, *rule->host);
    EACH (to, &net->used) {
        json_append(json_at(net->draft->root, "hosts"), json_new_text(endpoint_text(to, text)));
        if (!endpoint_find(&net->allowed, to))
            draft_add(net->draft, list_info[LIST_HOSTS].key, json_new_text(text),
                      live_network_has_revoked(net->draft->run->live, to) ? "you revoked it during the run"
                                                                          : NULL);
    }
    EACH (allowed, &net->network->allowed) keep_private_range(net, allowed);
}

void draft_network(struct draft *draft) {
    const struct egress_log *log = &draft->run->report.evidence->egress;
    struct network_draft net = {draft, &draft->spec->network, draft->run->policy.effective->lists,
                                .last = NULL};
    find_used(&net, log);
    choose_profiles(&net);
    for (enum list_id id = LIST_HTTP; id <= LIST_GIT; id++)
        EACH (rule, &net.lists[id].rules) keep_request_rule(&net, id, rule);
    EACH (rule, &net.lists[LIST_BROKERED].rules)
        if (!draft_is_given(draft, LIST_BROKERED, rule)) keep_binding(&net, rule, log);
    add_hosts(&net);
    /* Without a network namespace, a port that keeps its number has no relay in the proxy. */
    EACH (port, &net.network->published)
        if (port->outside == port->inside &&
            draft->run->report.candidate->capabilities.egress_mode != EGRESS_TRANSPARENT)
            add_published(draft, port, "its use could not be seen");
    if (net.network->mode == NETWORK_SHARED || net.network->mode == NETWORK_DELEGATED)
        draft_remark(draft, "lost", "every host, since the run had no proxy of its own");
    if (log->breakdown) draft_remark(draft, "lost", "later hosts, since aa-proxy %s", log->breakdown);
    if (log->totals.unlisted_others)
        draft_remark(draft, "lost",
                     "%ju lookups and connections, past the %d distinct ones that the proxy lists",
                     (uintmax_t)log->totals.unlisted_others, MAX_EGRESS_EVENTS / 2);
}
