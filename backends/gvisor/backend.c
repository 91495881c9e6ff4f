#include "backends/gvisor/backend.h"

#include "backends/common/external_program.h"
#include "backends/guest/probe.h"
#include "backends/guest/sandbox.h"
#include "backends/gvisor/bundle.h"

#define INSTALL_CURE "make deps-backends installs it, as does Debian 13's package runsc"

/* Releases are named by their dates. Those before the first have no working --rootless. */
enum { OLDEST_RELEASE = 20230101, TESTED_RELEASE = 20240729 };

struct gvisor {
    struct guest_runtime runtime;
    const char *program;
};

static const struct external_program runsc = {"runsc", "AASM_RUNSC", NULL, INSTALL_CURE};

/* The network is the sandbox's. With no directfs, only the gofer names files to the host's kernel. An overlay
 * would discard what is written. */
static bool plan(const struct guest_runtime *self, struct guest_launch *launch, struct error *err) {
    const struct guest_mount *first = launch->setup.mounts.items;
    const char *program =
        guest_add_program(launch, CONTAINER_OF(self, const struct gvisor, runtime)->program);
    const strings options = text_split(
        text_format(
            "--root=" RUNTIME_STATE
            " --rootless --ignore-cgroups --platform=systrap --network=host --overlay2=none "
            "--directfs=false --file-access=%s --file-access-mounts=shared run --bundle=" RUNTIME_DIRECTORY
            " aasm",
            first->path[1] ? "exclusive" : "shared --dcache=0"),
        ' ');
    (void)err;
    guest_add_text(launch, "config.json", gvisor_config(launch));
    launch->runtime.link_is_input = true;
    PUSH(&launch->runtime.monitor.argv, program);
    EACH (option, &options) PUSH(&launch->runtime.monitor.argv, *option);
    return true;
}

/* As in release-20240729.0, or Debian's 0.0~20240729.0. 0 if it has none. */
static long release_of(const char *version) {
    const char *date = strstr(version, "20");
    return date && strspn(date, "0123456789") == sizeof "20240729" - 1 ? strtol(date, NULL, 10) : 0;
}

static const char *find(const struct spec *spec, struct capabilities *out) {
    const char *program = external_program_find(&runsc, spec, &out->unavailable),
               *version = program ? external_program_version(program, "runsc version ") : NULL;
    if (program && !version)
        out->unavailable = text_format(
            "%s does not answer --version as runsc does; name the real one in AASM_RUNSC", program);
    if (!version) return NULL;
    const long release = release_of(version);
    out->provenance =
        (struct provenance){version, program, "Apache-2.0", .conformant = release == TESTED_RELEASE};
    PUSH(&out->facts, (struct fact){"program", program});
    PUSH(&out->facts, (struct fact){"version", version});
    if (release && release < OLDEST_RELEASE)
        out->unavailable =
            text_format("runsc %s cannot run rootless; a newer one can, and " INSTALL_CURE, version);
    return out->unavailable ? NULL : program;
}

static void probe(const struct backend *self, enum probe probe, const struct spec *spec,
                  struct capabilities *out) {
    struct gvisor *gvisor = NEW(struct gvisor);
    struct error err;
    *gvisor = (struct gvisor){{"gVisor", FILE_SERVER_GOFER, .boot_seconds = 60, plan}, find(spec, out)};
    if (gvisor->program && guest_probe(probe, spec, out) &&
        !guest_probe_runtime(self, probe, &gvisor->runtime, out, &err))
        out->unavailable = text_format("%s", err.text);
}

static void narrow(const struct backend *self, const struct spec *spec, struct capabilities *capabilities) {
    (void)self;
    guest_narrow(spec, capabilities);
    if (capabilities->cgroup && !capabilities->cgroup->source)
        capabilities_withhold(
            capabilities, CONTROL_CPU_SECONDS,
            text_format("gVisor does not hold a child to RLIMIT_CPU, so it needs a cgroup, but %s",
                        capabilities->cgroup->problem));
    notes_add(&capabilities->limitations, DOMAIN_WRITE,
              "Landlock would stop gVisor, so outside it only read-only mounts and the file mediator hold "
              "the grants");
    notes_add(&capabilities->limitations, DOMAIN_WRITE,
              "gVisor gives the job no error when a change of a file's mode, times or size is refused");
    notes_add(
        &capabilities->limitations, DOMAIN_IPC,
        "with no Landlock, only runsc keeps the job from a Unix socket of the host's inside a file grant");
    notes_add(&capabilities->limitations, DOMAIN_EGRESS,
              "gVisor has no TCP stack of its own here; its sockets are the host kernel's, in the sandbox's "
              "network namespace");
}

const struct backend gvisor_backend = {
    .id = "gvisor",
    .provenance = {"unknown", "runsc", .license = "Apache-2.0"},
    .boundary = BOUNDARY_USERSPACE_KERNEL,
    .probe = probe,
    .narrow = narrow,
    GUEST_SLOTS,
};
