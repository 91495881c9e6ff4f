#include "oci/guest/backend.h"

#include "backends/common/egress.h"
#include "backends/linux/sandbox.h"
#include "backends/native/backend.h"
#include "base/fd.h"
#include "base/os/landlock.h"
#include "base/path.h"
#include "policy/host/toolchains.h"

static struct {
    const struct guest_setup *setup;
    int channel, fd_channel;
} given;

static bool has_veth(void) { return given.setup->egress_mode == EGRESS_TRANSPARENT; }

static void offer_ceilings(const struct spec *spec, struct capabilities *out) {
    static const struct cgroup_root none = {.problem = "the container's is the runtime's to make"};
    out->cgroup = &none;
    ceilings_offer(spec, true, out);
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        const struct requirement *asked = spec_requirement(spec, controller_controls[controller]);
        uint64_t held = given.setup->held[controller];
        if (!asked) continue;
        if (!held || held > asked->limit) {
            capabilities_withhold(out, controller_controls[controller],
                                  "the runtime has not set it in the container's cgroup; it needs cgroup v2, "
                                  "with that controller delegated");
            continue;
        }
        capabilities_enforce(out, controller_controls[controller]);
        notes_add(&out->limitations, DOMAIN_RESOURCE,
                  "%s is the container's: aasm's own processes and each exec count, and nothing records that "
                  "it was reached",
                  control_info[asked->control].name);
    }
}

/* aasm-native is asked only for what needs no proxy and no cgroup of its own. */
static void discover(enum probe probe, const struct spec *spec, struct capabilities *out) {
    const struct spec plain = {.network.mode = has_veth()              ? NETWORK_SHARED
                                               : given.fd_channel >= 0 ? NETWORK_DELEGATED
                                                                       : NETWORK_CLOSED};
    native_backend.discover(probe, &plain, out);
    if (*given.setup->problem) out->unavailable = given.setup->problem;
    if (out->unavailable) return;
    capabilities_withhold(out, CONTROL_OTHER_PROXY, "the container's proxy is its monitor's");
    if (has_veth()) {
        egress_offer(out, NULL);
        brokering_offer(out, NULL);
    } else {
        capabilities_withhold(out, CONTROL_PUBLISH,
                              "it needs a container with no network of its own, as with --network=none");
    }
    offer_ceilings(spec, out);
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

static void narrow(const struct spec *spec, struct capabilities *capabilities) {
    struct spec seen = *spec;
    if (has_veth()) seen.network.mode = NETWORK_CLOSED;
    native_backend.narrow(&seen, capabilities);
    check_links(&spec->files, capabilities);
    EACH (note, &given.setup->limitations) capabilities_limit(capabilities, note->domain, note->text);
    if (!has_veth()) return;
    capabilities->egress_mode = EGRESS_TRANSPARENT;
    egress_narrow(spec, capabilities);
    if (capabilities->landlock_abi < ABI_RESOLVE_UNIX)
        capabilities_limit(capabilities, DOMAIN_IPC,
                           "before Landlock ABI 9, with a veth, any Unix socket that is mounted in the "
                           "container is reachable");
}

static bool prepare(struct execution *execution, const struct spec *spec,
                    const struct capabilities *capabilities, const struct plan *plan, struct error *err) {
    if (!native_backend.prepare(execution, spec, capabilities, plan, err)) return false;
    native_borrow_proxy(execution, fd_take(&given.channel), given.fd_channel);
    return true;
}

const struct backend *oci_backend(const struct guest_setup *setup, int channel, int fd_channel) {
    static struct backend backend;
    given.setup = setup;
    given.channel = channel;
    given.fd_channel = fd_channel;
    backend = native_backend;
    backend.id = "aasm-oci";
    backend.discover = discover;
    backend.narrow = narrow;
    backend.prepare = prepare;
    return &backend;
}
