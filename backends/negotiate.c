#include "backends/negotiate.h"

const char *const reason_tokens[] = {REASONS(AS_TOKEN)};
const char *const launch_posture_tokens[] = {LAUNCH_POSTURES(AS_TOKEN)};

struct shortfall {
    enum reason reason;
    const char *why;
};

static bool can_observe(const struct capability *capability) {
    return capability->reported && capability->support != SUPPORT_NONE &&
           capability->mediation != MEDIATION_NONE && capability->timing != TIMING_NONE;
}

static struct shortfall prevention_shortfall(const struct capability *capability) {
    if (capability->mediation != MEDIATION_ENFORCE)
        return (struct shortfall){REASON_OBSERVE_ONLY, "it can only be observed"};
    if (capability->timing != TIMING_PRE)
        return (struct shortfall){REASON_TOO_LATE, "the decision would follow the effect"};
    if (capability->synchrony != SYNCHRONY_SYNC)
        return (struct shortfall){REASON_NOT_SYNCHRONOUS, "the action would not wait for the decision"};
    return (struct shortfall){0};
}

static struct shortfall shortfall_of(const struct requirement *requirement,
                                     const struct capability *capability) {
    struct shortfall shortfall = {0};
    if (!capability->reported)
        return (struct shortfall){REASON_NOT_REPORTED, "the backend does not report on it"};
    if (capability->support == SUPPORT_NONE)
        return (struct shortfall){REASON_UNSUPPORTED, capability->reason};
    if (requirement->intent == INTENT_PREVENT)
        shortfall = prevention_shortfall(capability);
    else if (!can_observe(capability))
        shortfall = (struct shortfall){REASON_NO_EVIDENCE, "it would produce no evidence"};
    if (!shortfall.reason && requirement->descendants == DESCENDANTS_TREE &&
        capability->descendants != DESCENDANTS_TREE)
        shortfall = (struct shortfall){REASON_DESCENDANTS, "it would not cover the whole process tree"};
    return shortfall;
}

static struct planned resolve(const struct requirement *requirement, const struct capability *capability) {
    static const enum outcome on_failure[] = {[POSTURE_REQUIRED] = OUTCOME_REFUSED,
                                              [POSTURE_OPTIONAL] = OUTCOME_UNMET,
                                              [POSTURE_DEGRADE] = OUTCOME_DEGRADED};
    struct shortfall shortfall = shortfall_of(requirement, capability);
    struct planned planned = {
        .requirement = requirement,
        .outcome = requirement->intent == INTENT_PREVENT ? OUTCOME_ENFORCED : OUTCOME_OBSERVED,
        .timing = capability->timing,
        .descendants = capability->descendants,
    };
    if (!shortfall.reason) return planned;
    planned.outcome = on_failure[requirement->posture];
    planned.reason = shortfall.reason;
    planned.detail = text_format("%s: %s", control_info[requirement->control].name, shortfall.why);
    planned.still_observed = planned.outcome == OUTCOME_DEGRADED && can_observe(capability);
    return planned;
}

void plan_refuse(struct plan *plan, enum domain domain, enum reason reason, const char *detail) {
    plan->posture = LAUNCH_REFUSED;
    PUSH(&plan->refusals, (struct refusal){domain, reason, detail});
}

struct plan negotiate(const struct spec *spec, const struct capabilities *capabilities) {
    struct plan plan = {.posture = LAUNCH_READY};
    if (capabilities->unavailable) {
        plan_refuse(&plan, DOMAIN_COUNT, REASON_UNAVAILABLE, capabilities->unavailable);
        return plan;
    }
    EACH (requirement, &spec->requirements) {
        struct planned planned = resolve(requirement, &capabilities->controls[requirement->control]);
        PUSH(&plan.controls, planned);
        if (planned.outcome == OUTCOME_REFUSED)
            plan_refuse(&plan, control_info[requirement->control].domain, planned.reason, planned.detail);
        else if (planned.reason && plan.posture == LAUNCH_READY)
            plan.posture = LAUNCH_DEGRADED;
    }
    return plan;
}

static const char *below_minimum(const struct spec *spec, const struct capability *capability) {
    static const char form[] = "its %s is %s, and isolation.evidence_minimum at %s asks for %s";
    const struct setting *failure = &spec->minimum_failure, *support = &spec->minimum_support;
    if (failure->stated && capability->failure > failure->value)
        return text_format(form, "failure posture", failure_posture_tokens[capability->failure],
                           origin_text(&failure->origin), failure_posture_tokens[failure->value]);
    if (support->stated && capability->support > support->value)
        return text_format(form, "support", support_tokens[capability->support],
                           origin_text(&support->origin), support_tokens[support->value]);
    return NULL;
}

void plan_apply_floor(struct plan *plan, const struct spec *spec, const struct capabilities *capabilities) {
    if (plan->posture == LAUNCH_REFUSED) return;
    if (!(spec->boundaries >> capabilities->boundary & 1))
        plan_refuse(plan, DOMAIN_COUNT, REASON_BOUNDARY,
                    text_format("its boundary is %s, which isolation.boundaries leaves out",
                                boundary_tokens[capabilities->boundary]));
    EACH (planned, &plan->controls) {
        /* A control that was allowed to fall short claims nothing, so no evidence minimum applies to it. */
        enum control control = planned->requirement->control;
        const char *problem = planned->reason ? NULL : below_minimum(spec, &capabilities->controls[control]);
        if (!problem) continue;
        planned->outcome = OUTCOME_REFUSED;
        planned->reason = REASON_EVIDENCE_MINIMUM;
        planned->detail = text_format("%s: %s", control_info[control].name, problem);
        plan_refuse(plan, control_info[control].domain, planned->reason, planned->detail);
    }
}

bool plan_enforces(const struct plan *plan, enum control control) {
    EACH (planned, &plan->controls)
        if (planned->requirement->control == control) return planned->outcome == OUTCOME_ENFORCED;
    return false;
}

uint64_t plan_limit(const struct plan *plan, enum control control) {
    EACH (planned, &plan->controls)
        if (planned->requirement->control == control && planned->outcome >= OUTCOME_OBSERVED)
            return planned->requirement->limit;
    return 0;
}
