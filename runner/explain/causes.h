/* Works out whether the policy is why a call failed, by looking at the same thing on the host. */
#pragma once

#include "backends/common/trace.h"
#include "policy/compose/compose.h"
#include "runner/explain/log_entry.h"

struct explain_context {
    const struct spec *spec;
    const struct policy *policy;
    const struct host_env *host_env;
};

/* False if the call would have failed outside too. The exception is a file that is missing on the host too,
 * which gets an `absent` entry because it looks like a denial. */
bool causes_explain(const struct explain_context *context, const struct trace_event *failure,
                    struct log_entry *out);
/* The same for a destination. A name gets the port that the job's URLs give it, if they agree on one. */
void causes_offer_host(const struct explain_context *context, const char *destination,
                       struct log_entry *entry);
/* For a path that a profile of this run protects. */
void causes_offer_unprotect(const char *path, struct log_entry *entry);
enum domain causes_domain(enum action action);
/* The file that execvp would come to on the host, or NULL. */
const char *causes_find_on_path(const struct spec *spec, const char *program);
