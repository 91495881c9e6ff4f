/* aasm-ns's sandbox: an init that is PID 1 of new namespaces. */
#pragma once

#include "backends/linux/trial.h"
#include "backends/ns/mount_watch.h"

struct ns_sandbox {
    struct linux_sandbox linux_sandbox;
    struct mount_watch watch;
};

struct ns_sandbox *ns_sandbox_new(const struct backend *backend, const struct sandbox_request *request);

/* `create` is these two, with the plan made between them while the launcher creates the namespaces. */
MUST_USE bool ns_spawn(struct linux_sandbox *sandbox, struct error *err);
MUST_USE bool ns_build(struct linux_sandbox *sandbox, struct error *err);
/* For struct trial. */
bool ns_create_trial(const struct trial *trial, const struct sandbox_request *request, struct sandbox **out,
                     struct error *err);

/* Slots of struct backend. */
enum start_result ns_start(struct sandbox *base, struct error *err);
void ns_kill(struct sandbox *base);
struct trace ns_read_trace(struct sandbox *base, struct trace_cursor *cursor);
void ns_stop(struct sandbox *base, struct rusage *usage);
void ns_destroy(struct sandbox *base);
