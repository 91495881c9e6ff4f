#include "backends/evidence.h"

const char *const claim_tokens[] = {CLAIMS(AS_TOKEN) NULL};
const char *const evidence_kind_tokens[] = {EVIDENCE_KINDS(AS_TOKEN) NULL};
const char *const basis_tokens[] = {BASES(AS_TOKEN) NULL};
const char *const control_state_tokens[] = {CONTROL_STATES(AS_TOKEN) NULL};

static struct assessment unmeasured(const char *reason) {
    return (struct assessment){.state = HELD_UNMEASURED, .detail = reason};
}

static struct assessment degraded(enum intent planned, bool observed, const char *reason) {
    const char *detail = text_format("planned=%s, achieved=%s, reason=%s", intent_tokens[planned],
                                     observed ? intent_tokens[INTENT_OBSERVE] : "nothing", reason);
    return (struct assessment){.state = HELD_DEGRADED, .detail = detail, .claim = CLAIM_DEGRADED};
}

static struct assessment as_planned(const struct planned *planned) {
    const char *reason = reason_tokens[planned->reason];
    switch (planned->outcome) {
    case OUTCOME_REFUSED:
        return (struct assessment){.state = HELD_UNSUPPORTED, .detail = reason, .claim = CLAIM_UNSUPPORTED};
    case OUTCOME_UNMET: return (struct assessment){.state = HELD_UNSUPPORTED, .detail = reason};
    case OUTCOME_DEGRADED: return degraded(planned->requirement->intent, planned->still_observed, reason);
    case OUTCOME_OBSERVED:
    case OUTCOME_ENFORCED: break;
    }
    return (struct assessment){
        .state = planned->outcome == OUTCOME_ENFORCED ? HELD_PREVENTION : HELD_OBSERVE_ONLY,
        .detail = text_format("timing=%s, descendants=%s", timing_tokens[planned->timing],
                              descendants_tokens[planned->descendants]),
        .claim = CLAIM_PLANNED,
    };
}

static struct assessment before_launch(const struct spec *spec, const struct plan *plan, enum domain domain) {
    const struct planned *weakest = NULL;
    bool requested = false;
    EACH (requirement, &spec->requirements) requested |= control_info[requirement->control].domain == domain;
    EACH (planned, &plan->controls)
        if (control_info[planned->requirement->control].domain == domain &&
            (!weakest || planned->outcome < weakest->outcome))
            weakest = planned;
    if (plan->posture == LAUNCH_NO_BOUNDARY) return unmeasured("no_backend_selected");
    if (!requested) return unmeasured("no_control_requested");
    if (!weakest || (plan->posture == LAUNCH_REFUSED && weakest->outcome != OUTCOME_REFUSED))
        return unmeasured("inconclusive: the launch was refused");
    return as_planned(weakest);
}

static void weigh(const struct record *record, struct assessment *assessment) {
    static const enum basis bases[] = {[EVIDENCE_CONFIGURED] = BASIS_SETUP,
                                       [EVIDENCE_INSTALLED] = BASIS_SETUP,
                                       [EVIDENCE_EXERCISED] = BASIS_RUNTIME,
                                       [EVIDENCE_VERIFIED] = BASIS_RUNTIME,
                                       [EVIDENCE_DECISION] = BASIS_DECISION};
    enum basis basis = bases[record->kind];
    enum claim claim =
        record->claim == CLAIM_DENIED && basis < BASIS_DECISION ? CLAIM_OBSERVED : record->claim;
    if (basis > assessment->basis) assessment->basis = basis;
    if (basis >= BASIS_RUNTIME && claim >= CLAIM_OBSERVED && claim > assessment->claim)
        assessment->claim = claim;
}

struct assessment assess(const struct spec *spec, const struct plan *plan, const struct evidence *evidence,
                         bool experimental, enum domain domain) {
    struct assessment assessment = before_launch(spec, plan, domain);
    if (evidence && plan->posture != LAUNCH_REFUSED) {
        EACH (shortfall, &evidence->shortfalls)
            if (shortfall->domain == domain && assessment.state > HELD_DEGRADED)
                assessment = degraded(INTENT_PREVENT, true, "found_after_the_run");
        assessment.claim = CLAIM_UNMEASURED;
        EACH (record, &evidence->records)
            if (record->domain == domain) weigh(record, &assessment);
        /* Clamped last, so that no record can lift a claim above what the state allows. */
        if (assessment.state == HELD_UNSUPPORTED || assessment.state == HELD_UNMEASURED)
            assessment.claim = CLAIM_UNMEASURED;
        if (assessment.state == HELD_DEGRADED && assessment.claim > CLAIM_OBSERVED)
            assessment.claim = CLAIM_OBSERVED;
        if (assessment.state == HELD_OBSERVE_ONLY && assessment.claim > CLAIM_DETECTED)
            assessment.claim = CLAIM_DETECTED;
    }
    if (experimental && assessment.state > HELD_UNMEASURED) assessment.claim = CLAIM_EXPERIMENTAL;
    return assessment;
}

bool evidence_has_decision(const struct evidence *evidence) {
    EACH (record, &evidence->records)
        if (record->kind == EVIDENCE_DECISION) return true;
    return false;
}
