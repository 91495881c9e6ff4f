#include "backends/linux/trial.h"

#include "backends/common/egress.h"
#include "backends/linux/seccomp/built_in.h"
#include "base/os/landlock.h"

#include <errno.h>

bool trial_begin(struct trial *trial, struct capabilities *out) {
    int abi = landlock_abi(), failure = errno;
    struct linux_host *host = out->private = NEW(struct linux_host);
    PUSH(&out->facts, (struct fact){"landlock_abi", abi > 0 ? text_format("%d", abi) : "none"});
    PUSH(&out->facts, (struct fact){"launcher", launcher_path()});
    host->landlock_abi = abi > 0 ? (unsigned)abi : 0;
    trial->capabilities = out;
    trial->plan = (struct launch_plan){.landlock_abi = host->landlock_abi, .workdir = "/"};
    if (trial->probe == PROBE_THOROUGH) {
        trial->plan.built_in_filter = built_in_filter(0);
        trial->plan.filter_without_listener = built_in_filter_without_listener(0);
    }
    if (abi < 0 && failure == EOPNOTSUPP)
        out->unavailable =
            "Landlock is built in but turned off; add landlock to the kernel's lsm= boot parameter";
    else if (abi < ABI_REFER)
        out->unavailable =
            "Landlock ABI 2 is missing; use Linux 5.19 or later, outside any filter that blocks Landlock";
    else if (access(launcher_path(), X_OK) < 0)
        out->unavailable = text_format("cannot run %s: %s; install aasm whole, with make install",
                                       launcher_path(), strerror(errno));
    return !out->unavailable;
}

static void note_exit(void *exited, const struct run_event *event) {
    *(bool *)exited |= event->kind == EVENT_EXITED;
}

static bool run_once(const struct trial *trial, const struct sandbox_request *request, const bool *exited,
                     struct sandbox **sandbox, struct error *err) {
    if (!services_start(request->services, NULL, &request->sink, err)) return false;
    if (!trial->create(trial, request, sandbox, err)) return false;
    if (trial->backend->start(*sandbox, err) != START_RUNNING) return false;
    return loop_run(request->loop, exited, err);
}

static bool launch_with(const struct trial *trial, struct services services, struct error *err) {
    static const struct plan nothing_enforced;
    if (trial->probe == PROBE_QUICK) return true;
    bool exited = false;
    struct sandbox *sandbox = NULL;
    struct sandbox_request request = {.capabilities = trial->capabilities,
                                      .plan = &nothing_enforced,
                                      .services = &services,
                                      .loop = loop_create(err),
                                      .sink = {note_exit, &exited}};
    if (!request.loop) return false;
    /* With the caller's standard descriptors, since one of them can be why a launch fails. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) PUSH(&request.stdio.fds, (struct spawn_fd){fd, fd});
    bool worked = run_once(trial, &request, &exited, &sandbox, err);
    services_stop_sandbox(&services, sandbox, (struct exit_status){0});
    if (sandbox) trial->backend->destroy(sandbox);
    services_destroy(&services);
    loop_destroy(request.loop);
    return worked;
}

bool trial_launch(const struct trial *trial, struct error *err) {
    return launch_with(trial, (struct services){0}, err);
}

void trial_give_up_mediation(struct trial *trial, const struct error *why) {
    struct linux_host *host = linux_host_of(trial->capabilities);
    trial->plan.mediated = false;
    host->missing_features |= MISSING_LISTENER;
    host->mediator_problem =
        why->errnum == EBUSY
            ? "that needs the seccomp listener, which an outer sandbox holds"
            : text_format("that cannot start (%s); kernel.yama.ptrace_scope has to be 0 or 1", why->text);
}

static const char *proxy_problem(const struct error *err) {
    return text_format("the proxy cannot start (%s)%s", err->text,
                       err->errnum == ENOENT ? "; install aasm whole, with make install" : "");
}

static void try_ending_tls(const struct trial *trial, enum egress_mode mode) {
    struct services services = {mode, {.mode = NETWORK_PROXIED}, .trust = NEW(struct trust)};
    struct error err = {0};
    PUSH(&services.network.bindings, (struct binding){.host.name = "trial.invalid"});
    const char *problem = launch_with(trial, services, &err) ? NULL : proxy_problem(&err);
    trust_offer_brokering(trial->capabilities, problem);
    capabilities_offer(trial->capabilities, CONTROL_REQUEST_RULES, problem);
}

static bool try_proxy(const struct trial *trial, enum egress_mode mode, struct error *err) {
    return launch_with(trial, (struct services){mode, .network = {.mode = NETWORK_PROXIED}}, err);
}

bool trial_proxy(const struct trial *trial, const struct spec *spec, enum egress_mode mode) {
    struct capabilities *out = trial->capabilities;
    struct error transparent = {0}, plain = {0};
    enum egress_mode fallback = mode == EGRESS_TRANSPARENT ? EGRESS_VARIABLES : mode;
    bool is_transparent = mode == EGRESS_TRANSPARENT && try_proxy(trial, mode, &transparent);
    bool works = is_transparent || try_proxy(trial, fallback, &plain);
    egress_offer(out, works ? NULL : proxy_problem(&plain));
    if (!works) linux_host_of(out)->missing_features |= MISSING_PROXY;
    if (!spec || network_intercepts_any(&spec->network)) try_ending_tls(trial, fallback);
    if (works && mode == EGRESS_TRANSPARENT && !is_transparent) {
        linux_host_of(out)->missing_features |= MISSING_TRANSPARENT;
        capabilities_limit(out, DOMAIN_EGRESS,
                           text_format("only clients that honour HTTPS_PROXY and HTTP_PROXY have a network; "
                                       "for the others, the kernel needs veth and nft_tproxy (%s)",
                                       transparent.text));
    }
    return works;
}

/* The limits are too high to be reached: it is setting them that is tried. */
static bool try_cgroup(const struct trial *trial, const struct cgroup_root *root, unsigned wanted,
                       struct error *err) {
    unsigned tried = root->controllers & wanted;
    const struct group_limits limits = {tried & controller_bit(CONTROLLER_MEMORY) ? INT64_MAX : 0,
                                        tried & controller_bit(CONTROLLER_PIDS) ? INT64_MAX : 0,
                                        tried & controller_bit(CONTROLLER_CPU) ? INT64_MAX : 0};
    return launch_with(trial, (struct services){.ceilings = {.root = root, .group = limits}}, err);
}

static void find_cgroup(const struct trial *trial, unsigned wanted) {
    const char *named = getenv("AASM_CGROUP_ROOT");
    struct capabilities *out = trial->capabilities;
    struct cgroup_root *root = NEW(struct cgroup_root);
    struct error err;
    *root = cgroup_root_find(named && *named ? named : NULL, wanted);
    out->cgroup = root;
    if (root->source && !try_cgroup(trial, root, wanted, &err))
        *root = (struct cgroup_root){
            .problem =
                text_format("making one failed (%s); name another subtree in AASM_CGROUP_ROOT", err.text),
            .misnamed = root->source == CGROUP_NAMED,
            .failed = true};
    PUSH(&out->facts, (struct fact){"cgroup", root->path ? root->path : cgroup_source_tokens[root->source]});
}

void trial_ceilings(const struct trial *trial, const struct spec *spec) {
    unsigned wanted = 0;
    if (ceilings_want_cgroup(spec, &wanted)) find_cgroup(trial, wanted);
    ceilings_offer(spec, trial->capabilities);
}
