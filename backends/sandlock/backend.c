#include "backends/sandlock/backend.h"

#include "backends/sandlock/probe.h"
#include "backends/sandlock/sandbox.h"

static struct exec *decline_exec(struct sandbox *sandbox, const struct exec_request *request,
                                 struct error *err) {
    (void)sandbox, (void)request;
    error_set(
        err, 0,
        "the sandlock backend cannot add a program to a sandbox; start the run on aasm-ns or aasm-native");
    return NULL;
}

const struct backend sandlock_backend = {
    .id = "sandlock",
    .provenance = {.version = "unknown", .source = "not found", .license = "Apache-2.0"},
    .boundary = BOUNDARY_SHARED_KERNEL,
    .probe = sandlock_probe,
    .narrow = sandlock_narrow,
    .check = sandlock_check,
    .create = sandlock_create,
    .start = linux_sandbox_start,
    .signal = linux_sandbox_signal,
    .set_foreground = linux_sandbox_set_foreground,
    .kill = subreaper_sandbox_kill,
    .read_trace = subreaper_sandbox_read_trace,
    .stop = subreaper_sandbox_stop,
    .destroy = subreaper_sandbox_destroy,
    .exec = decline_exec,
};
