/* From files, profiles and flags to the one policy that holds for a run. */
#pragma once

#include "policy/document.h"
#include "policy/host/git.h"
#include "policy/host/secrets.h"
#include "policy/setup/setup.h"
#include "policy/tool.h"

struct policy_request {
    strings files, profiles;
    const documents *tiers; /* if another process has read them already; no file is then looked for */
    const char *tool;       /* the profile of a tool form, or NULL */
    struct document flags;  /* its paths are absolute */
    bool may_be_absent;     /* having no document at all is not an error */
};

struct policy {
    struct document *effective;
    strings sources; /* of the tiers, broadest first */
    bool has_system_tier;
    struct leases *leases;  /* or NULL */
    documents mandated;     /* the tiers that no flag adds to */
    rules credential_paths; /* such as ~/.ssh */
    struct git_repository git;
    struct setup setup;
    const struct tool *tool; /* NULL unless one was asked for */
    const char *program;     /* the tool's; NULL if it is missing */
    strings secret_names;    /* of every tier, even those that the cascade drops */
    struct secrets secrets;  /* empty until they are fetched */
};

/* The origin of whatever would refuse a flag that adds `grant` to a list, or NULL. */
const struct origin *policy_forbids(const struct policy *policy, enum list_id id, const char *grant);
/* False if `found` gained errors. */
MUST_USE bool policy_compose(const struct policy_request *request, const struct host_env *host_env,
                             struct policy *out, struct diagnostics *found);
/* The system policy and `files`, as they are written. */
documents policy_load_tiers(const strings *files, const struct host_env *host_env, struct diagnostics *found);
/* Cascades `tiers`, which it modifies, for a caller that grants no files. It drops every path except the
 * files of secrets. NULL if `found` has errors. */
const struct document *policy_cascade_pathless(documents *tiers, const struct host_env *host_env,
                                               struct diagnostics *found);
