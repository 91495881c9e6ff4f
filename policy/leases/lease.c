#include "policy/leases/lease.h"

#include "policy/rules.h"

#include <sys/stat.h>

const char *const lapse_effect_tokens[] = {LAPSE_EFFECTS(AS_TOKEN)};

enum list_id lease_scope_list(enum domain domain) {
    switch (domain) {
    case DOMAIN_READ:
    case DOMAIN_WRITE: return LIST_READ;
    case DOMAIN_EGRESS:
    case DOMAIN_NAMES: return LIST_HOSTS;
    case DOMAIN_SYSCALL: return LIST_SYSCALLS;
    case DOMAIN_IPC: return LIST_SOCKETS;
    case DOMAIN_CREDENTIAL: return LIST_ENV;
    case DOMAIN_PROCESS:
    case DOMAIN_RESOURCE:
    case DOMAIN_TRANSACTION:
    case DOMAIN_COUNT: break;
    }
    return LIST_COUNT;
}

const char *lease_scope_text(const struct lease *lease) {
    const strings selectors = rules_texts(&lease->scope);
    return lease->is_whole ? "whole" : text_format("[%s]", strings_join(&selectors, ", "));
}

const char *lease_terms_text(const struct lease *lease) {
    return text_format("%s, for %u s", lease_scope_text(lease), lease->ttl_seconds);
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return text_equal(a, b) || (stat(a, &first) == 0 && stat(b, &second) == 0 &&
                                first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

bool lease_is_in(const struct document *document, size_t count, const struct lease *lease) {
    for (size_t i = 0; i < count; i++) {
        const struct origin *origin = &document->leases.items[i].origin;
        if (origin->line == lease->origin.line && origin->column == lease->origin.column &&
            is_same_file(origin->source, lease->origin.source))
            return true;
    }
    return false;
}

struct leases *leases_collect(const documents *tiers, struct document *effective) {
    if (!effective->lists[LIST_LEASES].rules.count) return NULL;
    struct leases *leases = NEW(struct leases);
    rules described = {0};
    leases->tiers = *tiers;
    EACH (tier, tiers)
        EACH (lease, &(*tier)->leases) {
            const struct lease **shortest = &leases->domains[lease->domain].shortest;
            if (!*shortest || lease->ttl_seconds < (*shortest)->ttl_seconds) *shortest = lease;
            lease->id = text_format("lease-%zu", leases->items.count);
            PUSH(&leases->items, lease);
            PUSH(&described,
                 (struct rule){domain_tokens[lease->domain], .lease = lease, .origin = lease->origin});
        }
    effective->lists[LIST_LEASES].rules = described;
    return leases;
}

void leases_issue(struct leases *leases, int64_t now, time_t unix_time) {
    leases->issued_at = unix_time;
    for (struct leased_domain *leased = leases->domains; leased < leases->domains + DOMAIN_COUNT; leased++)
        if (leased->shortest) leased->expires = now + (int64_t)leased->shortest->ttl_seconds * 1000;
}

time_t leases_expiry(const struct leases *leases, enum domain domain) {
    return leases->issued_at + leases->domains[domain].shortest->ttl_seconds;
}
