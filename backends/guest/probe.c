#include "backends/guest/probe.h"

#include "backends/guest/sandbox.h"
#include "backends/ns/backend.h"
#include "base/path.h"

/* A cgroup would count the runtime's threads, and not the guest's. */
static void count_processes_inside(struct capabilities *out) {
    notes kept = {0};
    if (!out->cgroup || out->cgroup->misnamed) return;
    struct cgroup_root *root = memcpy(NEW(struct cgroup_root), out->cgroup, sizeof *root);
    root->controllers &= ~controller_bit(CONTROLLER_PIDS);
    out->cgroup = root;
    EACH (note, &out->limitations)
        if (!text_after(note->text, "max_pids")) PUSH(&kept, *note);
    out->limitations = kept;
    capabilities_enforce(out, CONTROL_PIDS);
}

bool guest_probe(enum probe probe, const struct spec *spec, struct capabilities *out) {
    ns_backend.probe(&ns_backend, probe, spec, out);
    if (out->unavailable) {
        out->unavailable = text_format("it runs inside aasm-ns, which is unavailable: %s", out->unavailable);
        return false;
    }
    struct guest_host *host = NEW(struct guest_host);
    host->linux_host = *linux_host_of(out);
    out->private = &host->linux_host;
    if (host->linux_host.mediator_problem)
        out->unavailable = text_format("only the file mediator can change a guest's files, and %s",
                                       host->linux_host.mediator_problem);
    if (access(guest_relay_path(), X_OK) < 0 || access(guest_init_path(), X_OK) < 0)
        out->unavailable = text_format("%s or aasm-guest is missing; install aasm whole, with make install",
                                       guest_relay_path());
    count_processes_inside(out);
    out->cannot_learn =
        "outside a guest, only its file server's calls are seen; learn on aasm-ns, and use that policy here";
    return !out->unavailable;
}

bool guest_probe_runtime(const struct backend *backend, enum probe probe, const struct guest_runtime *runtime,
                         struct capabilities *out, struct error *err) {
    guest_host_of(out)->runtime = runtime;
    return probe == PROBE_QUICK || guest_try(backend, out, err);
}

static void limit_ceilings(const struct spec *spec, struct capabilities *out) {
    if (spec_requirement(spec, CONTROL_PIDS) || spec_requirement(spec, CONTROL_OPEN_FILES) ||
        spec_requirement(spec, CONTROL_FILE_SIZE))
        notes_add(&out->limitations, DOMAIN_RESOURCE,
                  "max_pids, max_open_files and max_file_size_bytes are rlimits of the guest's kernel, so "
                  "nothing records that one was reached");
    if (spec_requirement(spec, CONTROL_MEMORY) || spec_requirement(spec, CONTROL_CPUS) ||
        spec_requirement(spec, CONTROL_CPU_SECONDS))
        notes_add(&out->limitations, DOMAIN_RESOURCE,
                  "the guest's kernel and its runtime count against a cgroup's ceilings");
    if (spec_requirement(spec, CONTROL_TMP_BYTES))
        capabilities_limit(out, DOMAIN_RESOURCE,
                           "max_tmp_bytes holds the home, /tmp, /var/tmp and /dev/shm each alone; the "
                           "guest's kernel holds the last three");
}

static void limit_files(const struct file_spec *files, struct capabilities *out) {
    if (files->sockets.count)
        capabilities_withhold(
            out, CONTROL_IPC,
            "a guest cannot reach a Unix socket of the host's; use a host port, or aasm-ns");
    EACH (rule, &files->read)
        if (path_within(rule->text, "/sys") ||
            (path_within(rule->text, "/dev") && !path_within(rule->text, "/dev/shm")))
            notes_add(&out->limitations, DOMAIN_READ, "the grant of %s shows the guest's own, not the host's",
                      rule->text);
    if (files->write.count)
        notes_add(&out->limitations, DOMAIN_WRITE,
                  "a write to a protected path is refused, and not held for review");
}

void guest_narrow(const struct spec *spec, struct capabilities *capabilities) {
    ns_backend.narrow(&ns_backend, spec, capabilities);
    limit_files(&spec->files, capabilities);
    limit_ceilings(spec, capabilities);
    capabilities_limit(capabilities, DOMAIN_SYSCALL,
                       "the guest's kernel holds the system call lists, and refused calls are not recorded");
    if (!spec->files.baseline)
        capabilities->unavailable =
            "its runtime needs the baseline's system directories; leave out filesystem.baseline: none";
    if (spec->network.mode == NETWORK_SHARED)
        capabilities->unavailable = "a guest cannot share the host's network; drop --no-proxy";
}
