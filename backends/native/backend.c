#include "backends/native/backend.h"

#include "backends/linux/exec.h"
#include "backends/native/probe.h"
#include "backends/native/sandbox.h"
#include "base/version.h"

static void probe(const struct backend *self, enum probe depth, const struct spec *spec,
                  struct capabilities *out) {
    struct trial trial;
    if (!native_probe_launch(self, depth, &trial, out)) return;
    native_probe_egress(&trial, spec);
    trial_ceilings(&trial, spec);
    native_add_limitations(out);
}

static void narrow(const struct backend *self, const struct spec *spec, struct capabilities *capabilities) {
    (void)self;
    native_narrow_local(spec, capabilities);
    native_narrow_egress(spec, capabilities);
}

const struct backend native_backend = {
    .id = "aasm-native",
    .provenance = {AASM_VERSION, "built-in", "Apache-2.0", .conformant = true},
    .boundary = BOUNDARY_SHARED_KERNEL,
    .probe = probe,
    .narrow = narrow,
    .check = native_check,
    .create = native_create,
    .start = native_start,
    .signal = linux_sandbox_signal,
    .set_foreground = linux_sandbox_set_foreground,
    .kill = subreaper_sandbox_kill,
    .read_trace = subreaper_sandbox_read_trace,
    .stop = subreaper_sandbox_stop,
    .destroy = subreaper_sandbox_destroy,
    .exec = linux_sandbox_exec,
};
