#include "runner/live/planned_run.h"

#include "base/os/clock.h"
#include "policy/leases/gate.h"
#include "policy/lower/network.h"

static bool is_of_network(enum domain domain) { return domain == DOMAIN_EGRESS || domain == DOMAIN_NAMES; }

static bool check_mode(const struct spec *spec, struct error *err) {
    if (spec->network.mode == NETWORK_SHARED)
        return error_set(err, 0, "this run has the host's own network, which has no rules");
    if (spec->network.mode == NETWORK_DELEGATED)
        return error_set(err, 0, "this run's rules are those of its --proxy; change that proxy's policy");
    return !spec->invocation.no_proxy ||
           error_set(err, 0, "this run has no network, because of --no-proxy; start it without that");
}

/* The spec's lists are shared with the launch's, so those that lowering adds to are made anew. */
static bool lower_again(const struct spec *launch, const struct host_env *host_env, struct planned_run *out,
                        struct error *err) {
    struct spec *spec = &out->spec;
    struct diagnostics found = {0};
    spec->requirements = (struct spec){0}.requirements;
    spec->gaps = (notes){0};
    spec->warnings = (strings){0};
    lower_network(&(struct lowering){out->policy.effective, spec}, &out->policy, host_env, &found);
    if (found.error_count) return error_set(err, 0, "%s", found.errors.items[0]);
    if (spec->network.rules.count > launch->network.rules.count)
        return error_set(err, 0,
                         "it would reach a host that has request rules, which a run can hold only from its "
                         "launch; pass --allow-host");
    spec->network.bindings = launch->network.bindings;
    spec->network.login = launch->network.login;
    spec->network.roots = launch->network.roots;
    return true;
}

static bool has_note(const notes *list, const struct note *note) {
    EACH (other, list)
        if (text_equal(other->text, note->text)) return true;
    return false;
}

/* What the launch found out about anything but the network stays. */
static void probe_network(const struct spec *spec, struct candidate *candidate) {
    struct capabilities *kept = &candidate->capabilities;
    const struct selection selection =
        select_backend((const struct backend *[]){candidate->backend, NULL}, spec, 0);
    const struct capabilities *probed = &selection.considered.items[0]->capabilities;
    notes limitations = {0};
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        if (is_of_network(control_info[control].domain)) kept->controls[control] = probed->controls[control];
    EACH (note, &kept->limitations)
        if (!is_of_network(note->domain)) PUSH(&limitations, *note);
    EACH (note, &probed->limitations)
        if (is_of_network(note->domain)) PUSH(&limitations, *note);
    kept->limitations = limitations;
    kept->egress_mode = probed->egress_mode;
}

static bool check_plan(const struct plan *plan, struct error *err) {
    if (plan->refusals.count) return error_set(err, 0, "%s", plan->refusals.items[0].detail);
    EACH (planned, &plan->controls) {
        enum control control = planned->requirement->control;
        if ((control == CONTROL_HOSTS || control == CONTROL_PUBLISH) && planned->outcome != OUTCOME_ENFORCED)
            return error_set(err, 0, "%s", planned->detail);
    }
    return true;
}

bool planned_run_is_leased(const struct planned_run *run, struct error *err) {
    return gate_admits_network(&run->spec, run->policy.effective, clock_boot_milliseconds(), err);
}

bool planned_run_widen(const struct planned_run *launch, const struct host_env *host_env,
                       struct document *effective, struct planned_run *out, struct error *err) {
    struct spec *spec = &out->spec;
    struct candidate *candidate = &out->candidate;
    *out = *launch;
    out->policy.effective = effective;
    if (!check_mode(spec, err) || !lower_again(&launch->spec, host_env, out, err)) return false;
    if (!planned_run_is_leased(out, err)) return false;
    probe_network(spec, candidate);
    EACH (requirement, &launch->spec.requirements)
        if (!is_of_network(control_info[requirement->control].domain))
            PUSH(&spec->requirements, *requirement);
    EACH (gap, &launch->spec.gaps)
        if (!has_note(&spec->gaps, gap)) PUSH(&spec->gaps, *gap);
    candidate->plan = negotiate(spec, &candidate->capabilities);
    plan_apply_floor(&candidate->plan, spec, &candidate->capabilities);
    return check_plan(&candidate->plan, err);
}
