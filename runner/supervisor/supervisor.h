/* One attempt to run the program on one backend. It owns the event loop and the event sink.
 *
 * The calls come in the order below. supervisor_stop and supervisor_destroy follow whatever came of the
 * others. */
#pragma once

#include "backends/common/services.h"
#include "backends/select.h"
#include "runner/learn/collector.h"
#include "runner/supervisor/run_end.h"

struct supervisor;

/* Builds the sandbox, and holds the program. `services` comes from services_plan, and `shared_proxy` is as
 * for services_start. Sets `*out` even if it fails. */
MUST_USE bool supervisor_create(const struct candidate *candidate, const struct spec *spec,
                                const struct services *services, struct proxy_client *shared_proxy,
                                struct supervisor **out);
MUST_USE bool supervisor_start(struct supervisor *supervisor);
/* Runs the loop until the program has exited. */
void supervisor_wait(struct supervisor *supervisor);
/* Kills what is left of the sandbox, and collects the last events. */
struct run_end supervisor_stop(struct supervisor *supervisor);
void supervisor_destroy(struct supervisor *supervisor);

/* `news` is a check or a decision that is new; or NULL, for any other event. */
typedef void supervisor_observer(void *owner, const struct record *news);
void supervisor_observe(struct supervisor *supervisor, supervisor_observer *observer, void *owner);
/* `listener` gets every event from now on. Zeroed ends that. */
void supervisor_listen(struct supervisor *supervisor, struct event_sink listener);
struct terminal_question *supervisor_question(struct supervisor *supervisor);
/* While the loop runs. */
struct trace supervisor_read_trace(const struct supervisor *supervisor, struct trace_cursor *cursor);

/* While the loop runs: asks the program to end, or with SIGKILL kills the sandbox. */
void supervisor_end(struct supervisor *supervisor, int signal);
/* While the loop runs: the backend's `exec`. */
struct exec *supervisor_exec(struct supervisor *supervisor, const struct exec_request *request,
                             struct error *err);
/* The plan that the evidence is of from now on. */
void supervisor_set_plan(struct supervisor *supervisor, const struct plan *plan);
struct services *supervisor_services(struct supervisor *supervisor);

/* At any time after a supervisor_create that succeeded. */
struct evidence supervisor_evidence(const struct supervisor *supervisor);
/* NULL without --learn. */
struct collector *supervisor_collector(const struct supervisor *supervisor);
struct loop *supervisor_loop(const struct supervisor *supervisor);
const struct event_sink *supervisor_sink(const struct supervisor *supervisor);
/* Our own exit status. After Ctrl-C we may die of SIGINT instead, as shells expect. */
int supervisor_exit_status(const struct run_end *end);
