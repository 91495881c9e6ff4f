/* What a job is told of one refusal.
 *
 * The job can forge the shim's records, and reads the result. So unlike aasm explain, nothing here looks at
 * the host: a text depends only on what the job tried, and on the policy as it was written. */
#pragma once

#include "runner/run/state.h"

/* Each has room of its own, so that a flood of one displaces no other. */
enum refusal_kind { REFUSAL_NETWORK, REFUSAL_PATH, REFUSAL_MISSING, REFUSAL_CALL, REFUSAL_KIND_COUNT };

struct refusal_note {
    enum refusal_kind kind;
    const char *what; /* NULL if there is nothing to tell */
    const char *host; /* the cure depends on the present policy; or NULL, and then there is `cure` */
    const char *cure;
};

struct refusal_note refusal_of_event(const struct run *run, const struct run_event *event);
struct refusal_note refusal_of_trace(const struct run *run, const struct trace_event *failure);
const char *refusal_cure_for_host(const struct run *run, const char *host);
