/* Negotiation, the evidence floor, selection and claims, against backends that exist only as data. */
#include "backends/select.h"
#include "tests/unit/support.h"

static struct spec *spec_with(enum intent intent, enum posture posture) {
    struct spec *spec = NEW(struct spec);
    spec->boundaries = ~0U;
    PUSH(&spec->requirements,
         (struct requirement){
             .control = CONTROL_PIDS, .intent = intent, .posture = posture, .descendants = DESCENDANTS_TREE});
    return spec;
}

static struct capabilities *able(void) {
    struct capabilities *capabilities = NEW(struct capabilities);
    capabilities_enforce(capabilities, CONTROL_PIDS);
    return capabilities;
}

static enum reason reason_for(enum intent intent, const struct capabilities *capabilities) {
    struct plan plan = negotiate(spec_with(intent, POSTURE_REQUIRED), capabilities);
    assert_int_equal(plan.posture, plan.refusals.count ? LAUNCH_REFUSED : LAUNCH_READY);
    return plan.refusals.count ? plan.refusals.items[0].reason : REASON_NONE;
}

static void expect(const struct capabilities *capabilities, enum reason to_prevent, enum reason to_observe) {
    assert_int_equal(reason_for(INTENT_PREVENT, capabilities), to_prevent);
    assert_int_equal(reason_for(INTENT_OBSERVE, capabilities), to_observe);
}

/* Each change adds a fault that outranks the ones before it. */
static void the_first_failure_is_the_reason(void **state) {
    struct capabilities *capabilities = able();
    struct capability *pids = &capabilities->controls[CONTROL_PIDS];
    (void)state;
    pids->support = SUPPORT_PARTIAL;
    pids->failure = FAIL_OPEN_SILENT;
    expect(capabilities, REASON_NONE, REASON_NONE);
    pids->descendants = DESCENDANTS_TARGET;
    expect(capabilities, REASON_DESCENDANTS, REASON_DESCENDANTS);
    pids->descendants = DESCENDANTS_TREE;
    pids->synchrony = SYNCHRONY_BEST_EFFORT;
    expect(capabilities, REASON_NOT_SYNCHRONOUS, REASON_NONE);
    pids->timing = TIMING_POST;
    expect(capabilities, REASON_TOO_LATE, REASON_NONE);
    pids->mediation = MEDIATION_OBSERVE;
    expect(capabilities, REASON_OBSERVE_ONLY, REASON_NONE);
    pids->timing = TIMING_NONE;
    expect(capabilities, REASON_OBSERVE_ONLY, REASON_NO_EVIDENCE);
    capabilities_withhold(capabilities, CONTROL_PIDS, "no");
    expect(capabilities, REASON_UNSUPPORTED, REASON_UNSUPPORTED);
    pids->reported = false;
    expect(capabilities, REASON_NOT_REPORTED, REASON_NOT_REPORTED);
    capabilities->unavailable = "gone";
    expect(capabilities, REASON_UNAVAILABLE, REASON_UNAVAILABLE);
}

static void the_posture_decides_what_a_failure_comes_to(void **state) {
    static const struct {
        enum posture posture;
        enum launch_posture launch;
        enum control_state state;
        enum claim claim;
    } cases[] = {
        {POSTURE_REQUIRED, LAUNCH_REFUSED, HELD_UNSUPPORTED, CLAIM_UNSUPPORTED},
        {POSTURE_OPTIONAL, LAUNCH_DEGRADED, HELD_UNSUPPORTED, CLAIM_UNMEASURED},
        {POSTURE_DEGRADE, LAUNCH_DEGRADED, HELD_DEGRADED, CLAIM_DEGRADED},
    };
    struct capabilities *capabilities = able();
    (void)state;
    capabilities->controls[CONTROL_PIDS].timing = TIMING_POST;
    for (size_t i = 0; i < COUNT(cases); i++) {
        const struct spec *spec = spec_with(INTENT_PREVENT, cases[i].posture);
        struct plan plan = negotiate(spec, capabilities);
        struct assessment assessment = assess(spec, &plan, NULL, false, DOMAIN_RESOURCE);
        assert_int_equal(plan.posture, cases[i].launch);
        assert_int_equal(assessment.state, cases[i].state);
        assert_int_equal(assessment.claim, cases[i].claim);
        if (cases[i].posture == POSTURE_DEGRADE)
            assert_contains(assessment.detail, "planned=prevent_before_effect, achieved=observe");
    }
}

static void one_gap_does_not_void_its_siblings(void **state) {
    struct spec *spec = spec_with(INTENT_PREVENT, POSTURE_DEGRADE);
    (void)state;
    PUSH(&spec->requirements, (struct requirement){.control = CONTROL_MEMORY, .posture = POSTURE_DEGRADE});
    struct plan plan = negotiate(spec, able());
    assert_true(plan_enforces(&plan, CONTROL_PIDS) && !plan_enforces(&plan, CONTROL_MEMORY));
    assert_int_equal(assess(spec, &plan, NULL, false, DOMAIN_RESOURCE).state, HELD_DEGRADED);
}

static enum launch_posture after_floor(const struct spec *spec, const struct capabilities *capabilities) {
    struct plan plan = negotiate(spec, capabilities);
    plan_apply_floor(&plan, spec, capabilities);
    return plan.posture;
}

static void the_floor_is_a_second_gate_that_only_refuses(void **state) {
    struct spec *spec = spec_with(INTENT_PREVENT, POSTURE_REQUIRED);
    struct capabilities *capabilities = able();
    (void)state;
    capabilities->controls[CONTROL_PIDS].failure = FAIL_OPEN;
    spec->minimum_failure = (struct setting){true, FAIL_OPEN, {.source = "p"}};
    assert_int_equal(after_floor(spec, capabilities), LAUNCH_READY);
    spec->minimum_failure.value = FAIL_CLOSED;
    assert_int_equal(negotiate(spec, capabilities).posture, LAUNCH_READY);
    assert_int_equal(after_floor(spec, capabilities), LAUNCH_REFUSED);
    spec->minimum_failure.value = FAIL_NOT_APPLICABLE;
    assert_int_equal(after_floor(spec, NEW(struct capabilities)), LAUNCH_REFUSED);
}

static enum claim claim_after(enum intent intent, enum timing timing, enum evidence_kind kind,
                              enum claim claim) {
    const struct spec *spec = spec_with(intent, POSTURE_DEGRADE);
    struct capabilities *capabilities = able();
    struct evidence evidence = {0};
    capabilities->controls[CONTROL_PIDS].timing = timing;
    struct plan plan = negotiate(spec, capabilities);
    PUSH(&evidence.records, (struct record){kind, DOMAIN_RESOURCE, claim, .detail = ""});
    PUSH(&evidence.records, (struct record){EVIDENCE_DECISION, DOMAIN_IPC, CLAIM_DENIED, .detail = ""});
    assert_int_equal(assess(spec, &plan, &evidence, false, DOMAIN_IPC).claim, CLAIM_UNMEASURED);
    return assess(spec, &plan, &evidence, false, DOMAIN_RESOURCE).claim;
}

static void claims_never_exceed_the_evidence(void **state) {
    (void)state;
    assert_int_equal(claim_after(INTENT_PREVENT, TIMING_PRE, EVIDENCE_DECISION, CLAIM_DENIED), CLAIM_DENIED);
    assert_int_equal(claim_after(INTENT_PREVENT, TIMING_PRE, EVIDENCE_INSTALLED, CLAIM_DENIED),
                     CLAIM_UNMEASURED);
    assert_int_equal(claim_after(INTENT_PREVENT, TIMING_PRE, EVIDENCE_EXERCISED, CLAIM_DENIED),
                     CLAIM_OBSERVED);
    assert_int_equal(claim_after(INTENT_PREVENT, TIMING_POST, EVIDENCE_DECISION, CLAIM_DENIED),
                     CLAIM_OBSERVED);
    assert_int_equal(claim_after(INTENT_OBSERVE, TIMING_POST, EVIDENCE_DECISION, CLAIM_DENIED),
                     CLAIM_DETECTED);
    const struct spec *spec = spec_with(INTENT_PREVENT, POSTURE_REQUIRED);
    struct plan plan = negotiate(spec, able());
    assert_int_equal(assess(spec, &plan, NULL, true, DOMAIN_RESOURCE).claim, CLAIM_EXPERIMENTAL);
}

static unsigned probes;

static void probe_able(const struct backend *self, enum probe probe, const struct spec *spec,
                       struct capabilities *out) {
    (void)self, (void)spec;
    (void)probe;
    probes++;
    capabilities_enforce(out, CONTROL_PIDS);
}

static void probe_absent(const struct backend *self, enum probe probe, const struct spec *spec,
                         struct capabilities *out) {
    (void)self, (void)spec;
    (void)probe;
    out->unavailable = "absent";
}

static void narrow_nothing(const struct backend *self, const struct spec *spec,
                           struct capabilities *capabilities) {
    (void)self, (void)spec, (void)capabilities;
}

static void narrow_pids(const struct backend *self, const struct spec *spec,
                        struct capabilities *capabilities) {
    (void)self, (void)spec;
    capabilities_withhold(capabilities, CONTROL_PIDS, "not for this spec");
}

static void selection_is_lazy_and_names_every_candidate(void **state) {
    static const struct backend absent = {.probe = probe_absent},
                                narrowed = {.probe = probe_able, .narrow = narrow_pids},
                                fit = {.probe = probe_able, .narrow = narrow_nothing};
    const struct spec *spec = spec_with(INTENT_PREVENT, POSTURE_REQUIRED);
    struct selection selection =
        select_backend((const struct backend *[]){&absent, &narrowed, &fit, &fit, NULL}, spec, 0);
    (void)state;
    assert_int_equal(probes, 2);
    assert_int_equal(selection.considered.count, 3);
    assert_int_equal(selection.considered.items[0]->result, SELECTION_UNAVAILABLE);
    assert_int_equal(selection.considered.items[1]->result, SELECTION_UNMET);
    assert_ptr_equal(selection.chosen->backend, &fit);
    selection = select_backend((const struct backend *[]){&absent, &narrowed, NULL}, spec, 0);
    assert_null(selection.chosen);
    assert_ptr_equal(selection_shown(&selection)->backend, &narrowed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_failure_is_the_reason),
        cmocka_unit_test(the_posture_decides_what_a_failure_comes_to),
        cmocka_unit_test(one_gap_does_not_void_its_siblings),
        cmocka_unit_test(the_floor_is_a_second_gate_that_only_refuses),
        cmocka_unit_test(claims_never_exceed_the_evidence),
        cmocka_unit_test(selection_is_lazy_and_names_every_candidate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
