/* A sandbox that aasm-launch builds on the host's kernel. The backends that use it embed this, and call these
 * in their own order. */
#pragma once

#include "backends/common/services.h"
#include "backends/linux/guard/guard.h"
#include "backends/linux/launcher.h"
#include "backends/linux/mediator/mediator.h"

struct linux_sandbox {
    struct sandbox base;
    const struct sandbox_request *request;
    struct launch_plan plan;
    struct launcher launcher;
    struct mediator mediator;
    struct guard guard;
    const char *untraced; /* why there is no shim, or NULL */

    bool verified, started;
    unsigned namespaces;      /* as they were verified */
    struct linux_exec *execs; /* MAX_EXECS of them; NULL until the first */
    struct loop_source messages;
    struct message last; /* MESSAGE_EXITED, once init has sent it */
};

static inline struct linux_sandbox *linux_sandbox_of(struct sandbox *base) {
    return CONTAINER_OF(base, struct linux_sandbox, base);
}

void linux_sandbox_init(struct linux_sandbox *sandbox, const struct backend *backend,
                        const struct sandbox_request *request);
/* Plans all but the files and the network. `rule_groups` are those of the built-in filter, beyond what the
 * spec and the guard ask for. */
MUST_USE bool linux_sandbox_plan(struct linux_sandbox *sandbox, unsigned rule_groups, struct error *err);
/* 0 sets none. */
void linux_sandbox_limit(struct linux_sandbox *sandbox, uint32_t resource, uint64_t value);

/* Starts aasm-launch. `flag` may be NULL. */
MUST_USE bool linux_sandbox_spawn(struct linux_sandbox *sandbox, const char *flag, struct error *err);
/* Makes the run's cgroup, if it needs one, and hands it to the launcher. */
MUST_USE bool linux_sandbox_send_cgroup(struct linux_sandbox *sandbox, struct error *err);
/* The end of `create`: waits for the descriptors of struct sandbox. */
MUST_USE bool linux_sandbox_await_descriptors(struct linux_sandbox *sandbox, struct error *err);
/* Before linux_sandbox_start: waits for the program's process, and checks it from outside. `namespaces` are
 * the CLONE_NEW flags of those that it must not share with us. */
MUST_USE bool linux_sandbox_verify(struct linux_sandbox *sandbox, unsigned namespaces, struct error *err);

/* Slots of struct backend. */
enum start_result linux_sandbox_start(struct sandbox *base, struct error *err);
void linux_sandbox_signal(struct sandbox *base, int signal, enum signal_target target);
void linux_sandbox_set_foreground(struct sandbox *base, bool foreground);

/* The start of `stop`. */
void linux_sandbox_leave_loop(struct linux_sandbox *sandbox);
/* As trace_read. `trace_buffer` may be -1. */
struct trace linux_sandbox_read_trace(const struct linux_sandbox *sandbox, int trace_buffer,
                                      struct trace_cursor *cursor);
/* The end of `stop`: emits the trace, and what is held. */
void linux_sandbox_report(struct linux_sandbox *sandbox, const struct trace *trace);
