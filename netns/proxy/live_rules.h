/* Replaces the rules of a run's proxy, and ends them at their `valid_until`. */
#pragma once

#include "netns/proxy/proxy.h"

/* After proxy_prepare, and before confinement. */
MUST_USE bool live_rules_start(struct proxy *proxy, struct error *err);
/* `sealed` is of PROXY_MSG_RULES. What the new rules refuse has been cut when it returns true. */
MUST_USE bool live_rules_replace(struct proxy *proxy, int sealed);
