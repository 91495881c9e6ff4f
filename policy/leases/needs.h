/* What a spec takes authority for, and so has to have a lease for. */
#pragma once

#include "policy/spec.h"

enum need_kind {
    NEED_SELECTOR, /* a scope that covers `rule` */
    NEED_LOOPBACK, /* the same, but no wildcard will do */
    NEED_WHOLE,
    NEED_ANY, /* a lease, of any scope */
};

struct need {
    enum domain domain;
    enum need_kind kind;
    const char *what; /* for a message */
    struct rule rule;
    const struct rule *pin; /* if `rule` is its address */
    bool only_if_leased;    /* a tier with no lease of the domain meets it */
};
typedef VEC(struct need) needs;

needs needs_of_spec(const struct spec *spec, const struct document *effective);
needs needs_of_network(const struct spec *spec, const struct document *effective);
/* For entries of the allowlist. */
needs needs_of_hosts(const rules *hosts, const struct document *effective);
/* The variables that the program is given as they are, but for aasm's own and its built-in profiles'. */
strings needs_passed_variables(const struct spec *spec, const struct document *effective);
bool needs_login(const struct spec *spec);
