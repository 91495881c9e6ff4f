/* Decides whether the rules on a host allow a request. Pure; it allocates from the current arena. */
#pragma once

#include "policy/net/network_spec.h"
#include "policy/net/request_path.h"

struct ref_update {
    const char *ref;
    bool deletes;
};

struct request_facts {
    const char *method, *query; /* the second is "" if there is none */
    struct request_path path;
    bool upgrades;

    bool knows_body; /* the members below have been read from it, as far as they apply */
    VEC(struct ref_update) updates;
    const char *lfs_operation;
};

enum git_request {
    GIT_NONE,
    GIT_FETCH,
    GIT_BEFORE_PUSH, /* it needs the right to push some branch */
    GIT_PUSH,        /* its body has commands */
    GIT_LFS_BATCH,   /* its body says whether it downloads or uploads */
};

/* What the request is to git, and in that case `*repository` is the decoded path of its repository. */
enum git_request request_rules_git(const struct request_facts *facts, const char **repository);

struct ruling {
    enum { RULING_ALLOWED, RULING_NEEDS_BODY, RULING_REFUSED } outcome;
    /* For a refusal: a rule of the tier that made it, which is a git rule if there is one for a git request.
     */
    const struct request_rule *rule;
    const struct ref_update *update; /* one that no rule allows, if that is why; or NULL */
};

/* Each tier that has rules on `to` has to have one that allows it. */
struct ruling request_rules_judge(const struct network_spec *network, const struct endpoint *to,
                                  const struct request_facts *facts);
