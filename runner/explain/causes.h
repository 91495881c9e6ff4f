/* Works out whether the policy is why a call failed, by looking at the same thing on the host. */
#pragma once

#include "backends/common/trace.h"
#include "policy/compose/compose.h"
#include "runner/explain/log_entry.h"

struct inquiry {
    const struct spec *spec;
    const struct policy *policy;
    const struct site *site;
};

/* False if the call would have failed outside too. An `absent` event says that it would, though it might seem
 * not. */
bool causes_explain(const struct inquiry *inquiry, const struct sighting *failure, struct event *out);
/* Fills in how to allow it, or else the rule that no flag gets past. */
void causes_offer(const struct inquiry *inquiry, enum list_id id, const char *grant, struct event *event);
enum domain causes_domain(enum action action);
/* The file that execvp would come to on the host, or NULL. */
const char *causes_find_on_path(const struct spec *spec, const char *program);
