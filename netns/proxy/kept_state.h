/* What a standalone proxy keeps for its next start, so that a job outlives it: the placeholders, the CA's
 * key, and each value that a secret's file has had. It lies in the state directory, which no run can read. */
#pragma once

#include "netns/proxy/intercept/ops.h"
#include "policy/host/secrets.h"

/* Creates the directory of the proxy on `port`. NULL on failure. */
const char *kept_state_open(const struct host_env *host_env, uint16_t port, struct error *err);
/* Each of these restores what was kept, or else keeps what is new. */
MUST_USE bool kept_state_placeholders(const char *directory, struct secrets *secrets, struct error *err);
MUST_USE bool kept_state_authority(const char *directory, const struct intercept_ops *intercept,
                                   struct error *err);

/* A host may still send a value back after it was replaced, so each stays masked. */
MUST_USE bool kept_state_add_value(const char *directory, const char *value, struct error *err);
MUST_USE bool kept_state_mask_values(const char *directory, struct error *err);
