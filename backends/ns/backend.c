#include "backends/ns/backend.h"

#include "backends/egress.h"
#include "backends/ns/layout.h"
#include "backends/ns/network.h"
#include "backends/ns/probe.h"
#include "backends/seccomp/filters.h"
#include "backends/verify.h"
#include "base/landlock.h"
#include "base/path.h"
#include "base/version.h"
#include "policy/environment.h"
#include "policy/rules.h"

static const enum control offered[] = {
    CONTROL_READ_SCOPE,
    CONTROL_READ_DENY,
    CONTROL_WRITE_SCOPE,
    CONTROL_WRITE_DENY,
    CONTROL_WRITE_PROTECT,
    CONTROL_NO_DELETION,
    CONTROL_NO_NETWORK,
    CONTROL_NO_NAMES,
    /* With no proxy the network is closed, which meets these too. */
    CONTROL_HOSTS_DENY,
    CONTROL_EGRESS_CEILING,
    CONTROL_SYSCALLS_BUILT_IN,
    CONTROL_SYSCALLS_ALLOW,
    CONTROL_SYSCALLS_DENY,
    CONTROL_NO_PROCESSES,
    CONTROL_IPC,
    CONTROL_ENVIRONMENT,
};

static void limit_by_abi(struct capabilities *out) {
    unsigned abi = out->kernel_level;
    if (abi < ABI_TRUNCATE)
        capabilities_limit(out, DOMAIN_WRITE, "before Landlock ABI 3, only the mounts stop truncation");
    if (abi < ABI_IOCTL_DEV)
        capabilities_limit(out, DOMAIN_WRITE,
                           "before Landlock ABI 5, only the mounts limit ioctls on devices");
    if (abi < ABI_SCOPES)
        notes_add(&out->limitations, DOMAIN_IPC,
                  "before Landlock ABI 6, only the namespaces scope signals and abstract sockets");
    if (abi < ABI_RESOLVE_UNIX)
        capabilities_limit(out, DOMAIN_IPC,
                           "before Landlock ABI 9, a Unix socket inside a file grant is reachable");
}

static void discover(enum probe probe, const struct spec *spec, struct capabilities *out) {
    ns_probe(probe, out);
    if (out->unavailable) return;
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        capabilities_withhold(out, control, "unsupported in this release");
    for (size_t i = 0; i < COUNT(offered); i++) capabilities_enforce(out, offered[i]);
    if (!spec || spec->network.mode == NETWORK_PROXIED) ns_probe_network(probe, spec, out);
    ns_probe_cgroup(probe, spec, out);
    ceilings_offer(spec, out);
    limit_by_abi(out);
}

/* The targets that do not exist yet, though the tree could create them. */
static strings creatable(const struct file_spec *files, const rules *targets) {
    strings paths = {0};
    EACH (rule, targets) {
        const struct rule *holder = rules_holding(&files->frozen, path_parent(rule->text));
        if (!holder) holder = rules_holding(&files->protected, path_parent(rule->text));
        if (!rule->place->mode && rules_holding(&files->write, rule->text) &&
            !(holder && holder->place->mode) && spec_access(files, rule->text) != ACCESS_DENIED)
            PUSH(&paths, rule->text);
    }
    return paths;
}

static void narrow_files(const struct spec *spec, struct capabilities *out) {
    const struct file_spec *files = &spec->files;
    strings denied = creatable(files, &files->frozen), protected = creatable(files, &files->protected);
    if (files->unreadable)
        capabilities_withhold(out, CONTROL_READ_SCOPE,
                              "with all reading denied no program can load; grant what it needs");
    if (denied.count)
        capabilities_withhold(
            out, CONTROL_WRITE_DENY,
            text_format("%s does not exist, so it cannot be held; create it first, or use write.protect",
                        strings_join(&denied, ", ")));
    if (protected.count)
        capabilities_limit(
            out, DOMAIN_WRITE,
            text_format("absent, so only checked after the run: %s", strings_join(&protected, ", ")));
    EACH (rule, &files->hidden)
        if (!rule->place->mode && rule->origin.author != BY_AASM && rules_holding(&files->read, rule->text))
            capabilities_limit(out, DOMAIN_READ,
                               text_format("absent, so only checked after the run: %s", rule->text));
    EACH (rule, &files->frozen)
        if (!rules_holding(&files->write, rule->text))
            notes_add(&out->limitations, DOMAIN_WRITE,
                      "write.deny holds the host's %s, and not a private file of that name in the scratch",
                      rule->text);
    EACH (rule, &files->read)
        if (path_within(rule->text, "/proc") || path_within("/dev", rule->text) ||
            path_within(rule->text, "/dev/pts"))
            notes_add(&out->limitations, DOMAIN_READ,
                      "the grant of %s shows the tree's own /proc and /dev, not the host's", rule->text);
    EACH (rule, &files->write)
        if (path_within(rule->text, "/sys") || path_within("/sys", rule->text))
            notes_add(&out->limitations, DOMAIN_WRITE,
                      "the kernel's own file systems stay read-only under the grant of %s", rule->text);
    if (!files->baseline) return;
    capabilities_limit(out, DOMAIN_READ,
                       "the baseline adds system directories, a vetted part of /etc, a minimal /dev and the "
                       "tree's own /proc");
    if (!files->unwritable)
        capabilities_limit(out, DOMAIN_WRITE,
                           "the baseline adds a private /tmp, /var/tmp, /dev/shm and home; beneath them only "
                           "the mounts limit access");
    if (files->cache)
        capabilities_limit(out, DOMAIN_WRITE,
                           "unless a grant covers it, ~/.cache is the sandbox's own, and persists for this "
                           "working directory");
}

static void narrow(const struct spec *spec, struct capabilities *capabilities) {
    narrow_files(spec, capabilities);
    filters_narrow(spec, capabilities);
    ns_network_narrow(spec, capabilities);
    brokering_narrow(spec, capabilities);
    if (spec->invocation.account.uid == 0)
        capabilities_limit(capabilities, DOMAIN_CREDENTIAL,
                           "the program stays uid 0: it has no capabilities, but owns root's files in its "
                           "grants; --user drops that");
}

static struct execution *begin(bool live) {
    struct execution *execution = NEW(struct execution);
    execution->live = live;
    if (live) launched_begin(&execution->tree, &execution->around);
    return execution;
}

static bool prepare_network(struct execution *execution, const struct spec *spec, enum way_out way,
                            struct error *err) {
    execution->plan.networked = way == WAY_TRANSPARENT || way == WAY_VARIABLES;
    struct network_spec *network = memcpy(NEW(struct network_spec), &spec->network, sizeof *network);
    if (!plan_enforces(execution->negotiated, CONTROL_BROKERED)) network->bindings.count = 0;
    execution->around = (struct surroundings){.network = network,
                                              .trust = network->bindings.count ? trust_gather(spec) : NULL,
                                              .transparent = way == WAY_TRANSPARENT,
                                              .share_network = way == WAY_SHARED};
    if (way == WAY_VARIABLES) ns_network_announce(&execution->plan.environment);
    return execution->plan.networked || spec->network.mode != NETWORK_PROXIED ||
           !spec->invocation.fail_on_denial ||
           error_set(err, 0,
                     "--fail-on-denial needs the proxy, which cannot start; \"aasm doctor\" says why");
}

static bool mounts_file_at(const struct launch_plan *launch, const char *path) {
    EACH (op, &launch->mounts)
        if (path && op->kind == MOUNT_FILE && text_equal(op->path, path)) return true;
    return false;
}

/* Where the layout has put what is ours. */
static void announce(struct execution *execution, const struct spec *spec) {
    struct launch_plan *launch = &execution->plan;
    const struct trust *trust = execution->around.trust;
    const struct tool *tool = spec->files.tool;
    if (trust)
        brokering_announce(spec, TRUST_DIRECTORY, mounts_file_at(launch, trust->java_store),
                           &launch->environment);
    if (spec->files.tool_state && tool->state_env)
        environment_set(&launch->environment, tool->state_env,
                        path_join(STATE_DIRECTORY, tool_state_name(tool, tool->state.items[0])));
}

static bool prepare(struct execution *execution, const struct spec *spec,
                    const struct capabilities *capabilities, const struct plan *plan, struct error *err) {
    const struct invocation *invocation = &spec->invocation;
    struct launch_plan *launch = &execution->plan;
    execution->negotiated = plan;
    *launch = (struct launch_plan){
        .uid = invocation->account.uid,
        .gid = invocation->account.gid,
        .switch_account = invocation->account.switched,
        .landlock_abi = capabilities->kernel_level,
        .terminal_fds = invocation->terminal_fds,
        .built_in_filter = filters_built_in(spec_requirement(spec, CONTROL_NO_PROCESSES)),
        .workdir = spec->workdir.path,
        .argv = invocation->argv,
    };
    EACH (entry, &spec->environment) PUSH(&launch->environment, *entry);
    EACH (fd, &invocation->kept_fds) PUSH(&launch->kept_fds, (uint32_t)*fd);
    if (!ceilings_check(spec, err) || !prepare_network(execution, spec, capabilities->way_out, err))
        return false;
    execution->around.ceilings = ceilings_apply(plan, capabilities, launch);
    /* The launcher that was started early has made its namespaces already, in our own cgroup. */
    if (execution->live && !launcher_suits(&execution->around)) {
        launched_end(&execution->tree);
        launched_begin(&execution->tree, &execution->around);
    }
    execution->untraced = trace_obstacle(spec);
    if (!execution->untraced) {
        launch->board_bytes = sizeof(struct board);
        launch->board_head = trace_board_head(spec);
        trace_preload(&launch->environment, invocation->trace);
    }
    const struct extras extras = {.cgroup = execution->around.ceilings.site,
                                  .shim = !execution->untraced,
                                  .trust = execution->around.trust};
    items inventory = {0};
    if (!inventory_take(spec, extras, &inventory, err) ||
        !filters_compile(spec, plan, &launch->policy_filter, err))
        return false;
    layout_plan(spec, &inventory, launch, &execution->watched);
    announce(execution, spec);
    return true;
}

static struct start spawn(struct execution *execution, const struct console *console, struct chore chore) {
    execution->around.chore = chore;
    struct launch_plan *plan = &execution->plan;
    if (plan->terminal_fds) {
        plan->foreground = console->foreground;
        plan->terminal_modes = (struct bytes){&console->modes, sizeof console->modes};
        plan->terminal_size = (struct bytes){&console->size, sizeof console->size};
    }
    struct start start = launched_start(&execution->tree, plan, &execution->around);
    execution->installed = start.result != START_SETUP_FAILED;
    return start;
}

static struct tree_event await(struct execution *execution, struct pollfd *others, size_t count) {
    return launched_wait(&execution->tree, others, count);
}

static void give_order(struct execution *execution, enum tree_order order, int signal) {
    launched_order(&execution->tree, order, signal);
}

static void terminate(struct execution *execution) {
    if (execution->live) launched_end(&execution->tree);
}

static void evidence(struct execution *execution, struct evidence *out) {
    if (!execution->installed) return;
    EACH (planned, &execution->negotiated->controls) {
        const struct control_info *control = &control_info[planned->requirement->control];
        if (planned->outcome >= OUTCOME_OBSERVED)
            PUSH(&out->records,
                 (struct record){EVIDENCE_INSTALLED, control->domain, CLAIM_UNMEASURED, control->name, NULL});
    }
    ceilings_evidence(&execution->around.ceilings, &execution->plan, &execution->tree.after, out);
    verify_evidence(execution->negotiated, out);
    out->trace = execution->untraced ? (struct trace){.blind = execution->untraced} : execution->tree.trace;
    egress_evidence(&execution->tree.gateway.log, out);
    listener_evidence(&execution->tree.listener, out);
    watches_check(&execution->watched, out);
}

const struct backend ns_backend = {
    .id = "aasm-ns",
    .version = AASM_VERSION,
    .source = "built-in",
    .license = "Apache-2.0",
    .conformant = true,
    .boundary = BOUNDARY_SHARED_KERNEL,
    .discover = discover,
    .narrow = narrow,
    .begin = begin,
    .prepare = prepare,
    .spawn = spawn,
    .wait = await,
    .order = give_order,
    .terminate = terminate,
    .evidence = evidence,
};
