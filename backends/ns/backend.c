#include "backends/ns/backend.h"

#include "backends/common/narrow.h"
#include "backends/linux/exec.h"
#include "backends/linux/seccomp/policy_filter.h"
#include "backends/ns/network.h"
#include "backends/ns/plan.h"
#include "backends/ns/probe.h"
#include "backends/ns/sandbox.h"
#include "base/path.h"
#include "base/version.h"
#include "policy/rules.h"

static void note_masked_stores(const struct file_spec *files, struct capabilities *out) {
    EACH (store, &files->credential_paths)
        if (rules_holding(&files->read, store->text) && spec_access(files, store->text) == ACCESS_DENIED)
            notes_add(&out->limitations, DOMAIN_READ,
                      "%s is hidden by a mount, and shows if the host creates or replaces it during the run; "
                      "--deny of it closes that",
                      store->text);
}

static void narrow_files(const struct spec *spec, struct capabilities *out) {
    const struct file_spec *files = &spec->files;
    EACH (rule, &files->write_deny)
        if (!rules_holding(&files->write, rule->text))
            notes_add(&out->limitations, DOMAIN_WRITE,
                      "write.deny holds the host's %s, and not a private file of that name in the scratch",
                      rule->text);
    EACH (rule, &files->read)
        if (path_within(rule->text, "/proc") || path_within("/dev", rule->text) ||
            path_within(rule->text, "/dev/pts"))
            notes_add(&out->limitations, DOMAIN_READ,
                      "the grant of %s shows the job's own /proc and /dev, not the host's", rule->text);
    const char *problem = linux_host_of(out)->mediator_problem;
    if (problem) guard_narrow_unmediated(files, true, problem, out);
    if (problem || !guard_traps_reads(files, true)) note_masked_stores(files, out);
    if (!files->baseline) return;
    capabilities_limit(out, DOMAIN_READ,
                       "the baseline adds system directories, a vetted part of /etc, a minimal /dev and the "
                       "job's own /proc");
    if (!files->unwritable)
        capabilities_limit(out, DOMAIN_WRITE,
                           "the baseline adds a private /tmp, /var/tmp, /dev/shm and home; beneath them only "
                           "the mounts limit access");
    if (files->cache)
        capabilities_limit(out, DOMAIN_WRITE,
                           "unless a grant covers it, ~/.cache is the sandbox's own, and persists for this "
                           "project");
}

static void narrow(const struct backend *self, const struct spec *spec, struct capabilities *capabilities) {
    (void)self;
    narrow_common(spec, capabilities);
    policy_filter_narrow(spec, capabilities);
    narrow_files(spec, capabilities);
    ns_network_narrow(spec, capabilities);
}

static bool check(const struct backend *self, const struct sandbox_request *request, struct error *err) {
    struct ns_sandbox *sandbox = ns_sandbox_new(self, request);
    bool planned = mount_watch_open(&sandbox->watch, err) && ns_plan(sandbox, err);
    mount_watch_close(&sandbox->watch);
    return planned;
}

static bool create(const struct backend *self, const struct sandbox_request *request, struct sandbox **out,
                   struct error *err) {
    struct ns_sandbox *sandbox = ns_sandbox_new(self, request);
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    *out = &shared->base;
    request->services->network_hooks = &ns_network_hooks;
    if (!mount_watch_open(&sandbox->watch, err)) return false;
    return ns_spawn(shared, err) && ns_plan(sandbox, err) && ns_build(shared, err);
}

const struct backend ns_backend = {
    .id = "aasm-ns",
    .provenance = {AASM_VERSION, "built-in", "Apache-2.0", .conformant = true},
    .boundary = BOUNDARY_SHARED_KERNEL,
    .probe = ns_probe,
    .narrow = narrow,
    .check = check,
    .create = create,
    .start = ns_start,
    .signal = linux_sandbox_signal,
    .set_foreground = linux_sandbox_set_foreground,
    .kill = ns_kill,
    .read_trace = ns_read_trace,
    .stop = ns_stop,
    .destroy = ns_destroy,
    .exec = linux_sandbox_exec,
};
