#include "backends/sandlock/backend.h"

#include "backends/sandlock/probe.h"
#include "backends/sandlock/sandbox.h"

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
};
