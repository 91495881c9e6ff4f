/* Everything that is known of a run, as events. */
#pragma once

#include "runner/explain/causes.h"
#include "runner/report/report.h"
#include "runner/run/supervise.h"

/* Those that are known before the program starts. */
events events_of_plan(const struct report *report);
/* The rest. What the shim's records explain is also added to `evidence`, as observed. */
events events_collect(const struct inquiry *inquiry, const struct report *report, const struct run_end *end,
                      struct evidence *evidence);
/* A line for people, with the cure. */
const char *event_text(const struct event *event);
/* What was tried, such as "read /etc/motd". */
const char *event_subject(const struct event *event);
