/* Reads the runner's own environment: its user, home, working directory and state directory. */
#pragma once

#include "base/error.h"
#include "policy/host/host_env.h"
#include "policy/spec.h"

/* Leaves `workdir` for context_settle_workdir. `cwd` is "" if the current directory has been deleted. */
struct host_env context_host_env(void);
/* `asked` is the --workdir value, or NULL. */
MUST_USE bool context_settle_workdir(struct host_env *host_env, const char *asked, struct error *err);

struct account context_account(void);
/* A user's primary group, or the same number if the user has no entry. */
gid_t context_group_of(uid_t uid);
/* NULL if the user has none. */
const char *context_home_of(uid_t uid);
/* Generates the ids that the caller did not give. */
MUST_USE bool context_mint_identity(struct identity *identity, bool dry_run, struct error *err);
