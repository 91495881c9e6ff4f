/* Mounts held versions in a running sandbox. The file mediator has no capability, and does not see the store.
 */
#pragma once

#include "backends/linux/file_mediator/protocol.h"
#include "backends/linux/guard/guard.h"

/* For the three requests about a view. It enters the sandbox's namespaces, so it is for a child to call,
 * once. `mounts` is the mount namespace. */
void guard_views_answer(const struct guard *guard, const struct guard_request *request, int mounts,
                        struct guard_reply *reply);
/* Before the program starts: mounts those of the plan. */
MUST_USE bool guard_views_restore(struct guard *guard, int mounts, struct error *err);
/* Once nothing of the sandbox runs: holds what they have changed, and emits EVENT_HELD. */
void guard_views_end(struct guard *guard, const struct event_sink *sink);
