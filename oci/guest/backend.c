#include "oci/guest/backend.h"

#include "backends/common/egress.h"
#include "backends/linux/exec.h"
#include "backends/native/probe.h"
#include "backends/native/sandbox.h"
#include "base/os/landlock.h"
#include "base/path.h"
#include "base/version.h"
#include "oci/guest/kept_capabilities.h"
#include "oci/guest/network.h"
#include "policy/host/system_directories.h"
#include "runner/explain/hints.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

/* The kernel's PROC_IPC_INIT_INO and MQUEUE_MAGIC. */
#define INITIAL_IPC_NAMESPACE 0xEFFFFFFFU
enum { MQUEUE_FILE_SYSTEM = 0x19800202 };

struct oci_backend {
    struct backend backend;
    const struct guest_setup *setup;
};

static const struct guest_setup *setup_of(const struct backend *self) {
    return CONTAINER_OF(self, const struct oci_backend, backend)->setup;
}

static bool has_veth(const struct guest_setup *setup) { return setup->egress_mode == EGRESS_TRANSPARENT; }

static void offer_network(const struct guest_setup *setup, struct capabilities *out) {
    const char *problem = has_veth(setup) ? NULL : linux_host_of(out)->listener_problem;
    capabilities_withhold(out, CONTROL_OTHER_PROXY, "the container's proxy is its monitor's");
    if (problem || setup->egress_mode != EGRESS_CLOSED) {
        egress_offer(out, problem);
        trust_offer_brokering(out, problem);
    }
}

static void offer_ceilings(const struct guest_setup *setup, const struct spec *spec,
                           struct capabilities *out) {
    static const struct cgroup_root none = {.problem = "the container's is the runtime's to make"};
    out->cgroup = &none;
    ceilings_offer(spec, out);
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        const struct requirement *asked = spec_requirement(spec, controller_controls[controller]);
        if (!asked) continue;
        if (!setup->held[controller] || setup->held[controller] > asked->limit) {
            capabilities_withhold(out, asked->control,
                                  "the runtime has not set it in the container's cgroup; it needs cgroup v2, "
                                  "with that controller delegated");
            continue;
        }
        capabilities_enforce(out, asked->control);
        notes_add(&out->limitations, DOMAIN_RESOURCE,
                  "%s is the container's: aasm's own processes and each exec count, and nothing records that "
                  "it was reached",
                  control_info[asked->control].name);
    }
}

/* A host's directory can be mounted there, whatever the namespace. */
static bool is_own_file_system(const char *path, long type, uint64_t ours, uint64_t hosts) {
    struct statfs system;
    struct statx status;
    if (!ours || ours == hosts || statfs(path, &system) < 0 || system.f_type != type) return false;
    return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
           status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* Only the mediator keeps chown and chmod to the grants, so without it no capability is kept. */
static struct container_rights find_rights(const struct guest_setup *setup, bool is_mediated) {
    const struct ipc_identity own = ipc_identity_own(), *host = &setup->host_ipc;
    struct container_rights rights = {true, .capabilities = is_mediated ? kept_capabilities_find() : 0};
    rights.has_own_ipc = own.namespace && host->namespace && own.namespace != host->namespace &&
                         own.namespace != INITIAL_IPC_NAMESPACE;
    if (!rights.has_own_ipc) return rights;
    if (is_own_file_system(SHARED_MEMORY_DIRECTORY, TMPFS_MAGIC, own.shared_memory, host->shared_memory))
        PUSH(&rights.ipc_directories, SHARED_MEMORY_DIRECTORY);
    if (is_own_file_system(MESSAGE_QUEUE_DIRECTORY, MQUEUE_FILE_SYSTEM, own.message_queues,
                           host->message_queues))
        PUSH(&rights.ipc_directories, MESSAGE_QUEUE_DIRECTORY);
    return rights;
}

static void offer_rights(const struct guest_setup *setup, struct capabilities *out) {
    struct linux_host *host = linux_host_of(out);
    host->container = find_rights(setup, !(host->missing_features & MISSING_LISTENER));
    kept_capabilities_declare(host->container.capabilities, out);
    if (host->container.has_own_ipc)
        notes_add(
            &out->limitations, DOMAIN_IPC,
            "System V IPC, message queues and /dev/shm are the container's, and are shared with whatever "
            "else is in its IPC namespace");
}

static void probe(const struct backend *self, enum probe depth, const struct spec *spec,
                  struct capabilities *out) {
    const struct guest_setup *setup = setup_of(self);
    struct trial trial;
    native_probe_launch(self, depth, &trial, out);
    if (*setup->problem) out->unavailable = setup->problem;
    if (out->unavailable) return;
    linux_host_of(out)->notifies_execve = setup->notifies_execve;
    offer_network(setup, out);
    offer_ceilings(setup, spec, out);
    offer_rights(setup, out);
    native_add_limitations(out);
}

static bool is_named_plainly(const rules *grants, const char *path) {
    EACH (grant, grants)
        if (!grant->place->links.count && path_within(path, grant->text)) return true;
    return false;
}

/* The image is not trusted, and a policy's paths are resolved in it. */
static void check_links(const struct file_spec *files, struct capabilities *capabilities) {
    EACH (grant, &files->read) {
        if (grant->implicit || is_named_plainly(&files->read, grant->text) || path_is_system(grant->text))
            continue;
        capabilities_limit(capabilities, DOMAIN_READ,
                           text_format("the image's symlink %s leads a grant to %s",
                                       grant->place->links.items[0].path, grant->text));
    }
    EACH (grant, &files->write)
        if (!is_named_plainly(&files->write, grant->text))
            capabilities_withhold(
                capabilities, CONTROL_WRITE_SCOPE,
                text_format(
                    "the image's symlink %s leads a grant to %s; if that is meant, grant that instead",
                    grant->place->links.items[0].path, grant->text));
}

static void narrow_veth(const struct spec *spec, struct capabilities *capabilities) {
    capabilities->egress_mode = EGRESS_TRANSPARENT;
    egress_narrow(&spec->network, capabilities);
    if (linux_host_of(capabilities)->landlock_abi < ABI_RESOLVE_UNIX)
        capabilities_limit(capabilities, DOMAIN_IPC,
                           "before Landlock ABI 9, with a veth, any Unix socket that is mounted in the "
                           "container is reachable");
}

static void narrow(const struct backend *self, const struct spec *spec, struct capabilities *capabilities) {
    const struct guest_setup *setup = setup_of(self);
    native_narrow_local(spec, capabilities);
    check_links(&spec->files, capabilities);
    if (!has_veth(setup)) guest_network_offer(setup, spec, capabilities);
    if (has_veth(setup))
        narrow_veth(spec, capabilities);
    else
        native_narrow_egress(spec, capabilities);
    EACH (note, &setup->limitations) capabilities_limit(capabilities, note->domain, note->text);
}

static enum start_result start(struct sandbox *sandbox, struct error *err) {
    hint_dropped_variables(linux_sandbox_of(sandbox)->request->spec);
    return native_start(sandbox, err);
}

static bool create(const struct backend *self, const struct sandbox_request *request, struct sandbox **out,
                   struct error *err) {
    return native_create(self, request, out, err) && guest_network_attach(setup_of(self), *out, err);
}

const struct backend *oci_backend(const struct guest_setup *setup) {
    struct oci_backend *oci = NEW(struct oci_backend);
    oci->setup = setup;
    oci->backend = (struct backend){
        .id = "aasm-oci",
        .provenance = {AASM_VERSION, "built-in", "Apache-2.0", .conformant = true},
        .boundary = BOUNDARY_SHARED_KERNEL,
        .probe = probe,
        .narrow = narrow,
        .check = native_check,
        .create = create,
        .start = start,
        .signal = linux_sandbox_signal,
        .set_foreground = linux_sandbox_set_foreground,
        .kill = subreaper_sandbox_kill,
        .read_trace = subreaper_sandbox_read_trace,
        .stop = subreaper_sandbox_stop,
        .destroy = subreaper_sandbox_destroy,
        .exec = linux_sandbox_exec,
    };
    return &oci->backend;
}
