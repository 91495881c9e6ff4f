#include "runner/live/grants.h"

#include "policy/compose/later_grants.h"

static struct host_pattern host_of(const struct grant *grant) {
    struct host_pattern host = {0};
    host_pattern_parse(grant->text, &host);
    return host;
}

static void add_copy(grants *list, struct grant grant) {
    grant.text = text_slice(grant.text, strlen(grant.text));
    PUSH(list, grant);
}

/* What is allowed for a while must not outlast a revocation that it lifts, nor shorten another host's grant.
 */
static bool replaces(const struct grant *later, const struct grant *earlier) {
    if (later->list == earlier->list && text_equal(later->text, earlier->text)) return true;
    if (later->list == LIST_PUBLISH || earlier->list == LIST_PUBLISH || later->until) return false;
    const struct host_pattern outer = host_of(later), inner = host_of(earlier);
    return later->list == LIST_HOSTS_DENY && host_pattern_covers(&outer, &inner);
}

grants grants_with(const grants *before, struct grant grant) {
    grants after = {0};
    EACH (earlier, before)
        if (!replaces(&grant, earlier)) add_copy(&after, *earlier);
    add_copy(&after, grant);
    return after;
}

grants grants_unexpired(const grants *before, int64_t now) {
    grants after = {0};
    EACH (grant, before)
        if (!grant->until || grant->until > now) add_copy(&after, *grant);
    return after;
}

int64_t grants_next_expiry(const grants *list) {
    int64_t next = 0;
    EACH (grant, list)
        if (grant->until && (!next || grant->until < next)) next = grant->until;
    return next;
}

bool grants_revoke(const grants *list, const struct host_pattern *host) {
    EACH (grant, list) {
        if (grant->list != LIST_HOSTS_DENY) continue;
        const struct host_pattern revoked = host_of(grant);
        if (host_pattern_covers(&revoked, host)) return true;
    }
    return false;
}

/* A revocation's denial is lifted while a later grant that covers it lasts. `*` covers no private address. */
static bool is_lifted(const grants *list, const struct grant *revocation, const struct host_pattern *host) {
    for (const struct grant *later = revocation + 1; later < list->items + list->count; later++) {
        const struct host_pattern granted = later->list == LIST_HOSTS ? host_of(later) : *host;
        if (later->list == LIST_HOSTS && host_pattern_covers(&granted, host) &&
            granted.reach >=
                (host_pattern_needs(host) < host->reach ? host_pattern_needs(host) : host->reach))
            return true;
    }
    return false;
}

struct document *grants_apply(const struct policy *launch, const grants *list, struct error *err) {
    struct document *effective = memcpy(NEW(struct document), launch->effective, sizeof *effective);
    EACH (grant, list) {
        const struct host_pattern host =
            grant->list == LIST_HOSTS_DENY ? host_of(grant) : (struct host_pattern){0};
        const struct origin origin = {BY_FLAG, .source = grant->list == LIST_HOSTS        ? "aasm allow"
                                                         : grant->list == LIST_HOSTS_DENY ? "aasm revoke"
                                                                                          : "aasm publish"};
        if (grant->list != LIST_HOSTS_DENY &&
            !policy_grant_later(launch, grant->list, grant->text, origin, effective, err))
            return NULL;
        if (grant->list != LIST_HOSTS_DENY) continue;
        /* The entries never come back, since they may reach further than the later grant. */
        policy_drop_hosts(&host, effective);
        if (!is_lifted(list, grant, &host)) policy_deny_rest(&host, origin, effective);
    }
    return effective;
}
