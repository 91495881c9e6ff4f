/* A sandbox with no namespaces, as aasm-native and Sandlock have. Its init is a child subreaper, and a
 * directory of the run's own takes the place of mounts. */
#pragma once

#include "backends/linux/no_namespaces/cache_links.h"
#include "backends/linux/no_namespaces/rundir.h"
#include "backends/linux/sandbox.h"

struct subreaper_sandbox {
    struct linux_sandbox linux_sandbox;
    struct rundir rundir;
    struct cache_links cache_links;
    const char *real_home; /* which the rundir's home stands in for; NULL if the program has the real one */
    int trace_buffer;      /* the shim's, or -1 */
};

static inline struct subreaper_sandbox *subreaper_sandbox_of(struct sandbox *base) {
    return CONTAINER_OF(base, struct subreaper_sandbox, linux_sandbox.base);
}

void subreaper_sandbox_init(struct subreaper_sandbox *sandbox, const struct backend *backend,
                            const struct sandbox_request *request);
/* Before a live run is planned, since the rundir's path depends on what other runs there are. */
MUST_USE bool subreaper_sandbox_make_rundir(struct subreaper_sandbox *sandbox, struct error *err);
/* Plans all but the sockets and /proc. Changes nothing on the host. */
MUST_USE bool subreaper_sandbox_plan(struct subreaper_sandbox *sandbox, unsigned rule_groups,
                                     struct error *err);
/* Before the launcher is started: if init is killed, its orphans then come to us. */
MUST_USE bool subreaper_sandbox_adopt_orphans(struct error *err);
/* Waits for the launcher, and kills what it has left. */
void subreaper_sandbox_reap(struct subreaper_sandbox *sandbox, struct rusage *usage);

/* Slots of struct backend. */
void subreaper_sandbox_kill(struct sandbox *base);
struct trace subreaper_sandbox_read_trace(struct sandbox *base, struct trace_cursor *cursor);
void subreaper_sandbox_stop(struct sandbox *base, struct rusage *usage);
void subreaper_sandbox_destroy(struct sandbox *base);
