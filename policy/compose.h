/* From files, profiles and flags to the one policy that holds for a run. */
#pragma once

#include "policy/document.h"
#include "policy/git.h"

struct policy_request {
    strings files, profiles;
    struct document flags; /* its paths are absolute */
    bool may_be_absent;    /* having no document at all is not an error */
};

struct policy {
    struct document *effective;
    strings sources; /* of the tiers, broadest first */
    bool has_system_tier;
    rules stores; /* credential stores */
    struct git_repository git;
};

/* False if `found` gained errors. */
MUST_USE bool policy_compose(const struct policy_request *request, const struct site *site,
                             struct policy *out, struct diagnostics *found);
