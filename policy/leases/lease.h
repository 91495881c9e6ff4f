/* Leases: authority over a domain, within a scope, for a time. */
#pragma once

#include "policy/document.h"

#include <time.h>

enum { DEFAULT_TTL_SECONDS = 3600 };

#define DEFAULT_ISSUER "aasm-run:policy"
/* In the scope of a credential lease, a tool's own login. */
#define LOGIN_SELECTOR "login"

/* An entry of authority.leases. */
struct lease {
    enum domain domain;
    bool is_whole, is_delegable, has_max_count;
    rules scope;           /* entries of the list that lease_scope_list names */
    size_t selector_count; /* as written */
    uint32_t ttl_seconds;
    const char *reason, *issuer;
    const char *policy_rule, *approval_ref; /* or NULL */
    struct origin origin;
    const char *id; /* once the tiers are known */
};

#define LAPSE_EFFECTS(X)                                                                                     \
    X(LAPSE_ENDS_RUN, "ends_run")                                                                            \
    X(LAPSE_ENDS_NETWORK, "ends_network") X(LAPSE_ENDS_BROKERING, "ends_brokering") X(LAPSE_NONE, "none")
enum lapse_effect { LAPSE_EFFECTS(AS_ENUM) };
extern const char *const lapse_effect_tokens[];

/* The leases of one domain lapse together, with the shortest. */
struct leased_domain {
    const struct lease *shortest; /* NULL if no tier leases the domain */
    int64_t expires;              /* on clock_boot_milliseconds */
    enum lapse_effect effect;
    bool has_lapsed; /* and that is in the record */
};

/* Those of one launch. */
struct leases {
    documents tiers;                 /* also those that have none */
    VEC(const struct lease *) items; /* broadest tier first */
    struct leased_domain domains[DOMAIN_COUNT];
    time_t issued_at;
};

/* The list whose entries are written like the domain's selectors; LIST_COUNT if it takes only `whole`. */
enum list_id lease_scope_list(enum domain domain);
const char *lease_scope_text(const struct lease *lease);
/* Its scope and its own time. */
const char *lease_terms_text(const struct lease *lease);
/* Whether a document's leases already have this one, as when a file is included twice. */
bool lease_is_in(const struct document *document, size_t count, const struct lease *lease);

/* Numbers the leases of resolved tiers, and lists each in `effective`. NULL if there is none. */
struct leases *leases_collect(const documents *tiers, struct document *effective);
/* Their time runs from `now`, which is on clock_boot_milliseconds. */
void leases_issue(struct leases *leases, int64_t now, time_t unix_time);
time_t leases_expiry(const struct leases *leases, enum domain domain);
