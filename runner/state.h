/* The state directory, which the tree never sees, and the caches kept in it. */
#pragma once

#include "base/error.h"
#include "policy/site.h"
#include "policy/spec.h"

/* Creates it with mode 0700. False if it is not ours to use; a run then goes on without a cache. */
bool state_prepare(const struct site *site);
/* The real path of the cache for this working directory and account, or NULL. Creates nothing. */
const char *state_cache_path(const struct site *site, const struct account *account);
MUST_USE bool state_create_cache(const char *path, const struct account *account, struct error *err);
