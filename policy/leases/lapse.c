#include "policy/leases/lapse.h"

/* At the lapse itself, a proxy that still has the secrets cuts every connection, also those to other hosts.
 */
enum { BROKERING_LEAD_MILLISECONDS = 200 };

int64_t lapse_due(const struct leased_domain *leased) {
    return leased->expires - (leased->effect == LAPSE_ENDS_BROKERING ? BROKERING_LEAD_MILLISECONDS : 0);
}

const struct leased_domain *lapse_ending_run(const struct leases *leases) {
    const struct leased_domain *first = NULL;
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        const struct leased_domain *leased = &leases->domains[domain];
        if (leased->shortest && leased->effect == LAPSE_ENDS_RUN &&
            (!first || leased->expires < first->expires))
            first = leased;
    }
    return first;
}

static void end_brokering(struct network_spec *network) {
    network->bindings.count = 0;
    network->login = (struct login_spec){0};
}

static void end_network(struct network_spec *network) {
    network->allowed.count = network->host_ports.count = network->published.count = 0;
    network->asks = false;
}

void lapse_narrow_network(const struct leases *leases, int64_t now, struct network_spec *network) {
    static const enum domain domains[] = {DOMAIN_EGRESS, DOMAIN_NAMES, DOMAIN_CREDENTIAL};
    for (size_t i = 0; leases && i < COUNT(domains); i++) {
        const struct leased_domain *leased = &leases->domains[domains[i]];
        if (!leased->shortest || leased->effect == LAPSE_NONE) continue;
        const bool is_due = now >= lapse_due(leased);
        if (is_due) (domains[i] == DOMAIN_CREDENTIAL ? end_brokering : end_network)(network);
        if (is_due && domains[i] == DOMAIN_CREDENTIAL) continue;
        if (!network->valid_until || leased->expires < network->valid_until)
            network->valid_until = leased->expires;
    }
}
