/* The single decision point: what each requirement of a spec comes to on one backend. */
#pragma once

#include "backends/capabilities.h"

#define REASONS(X)                                                                                           \
    X(REASON_NONE, "")                                                                                       \
    X(REASON_UNAVAILABLE, "backend_unavailable")                                                             \
    X(REASON_NOT_REPORTED, "no_capability_reported")                                                         \
    X(REASON_UNSUPPORTED, "domain_unsupported")                                                              \
    X(REASON_OBSERVE_ONLY, "observe_only_for_prevention_requirement")                                        \
    X(REASON_TOO_LATE, "decision_too_late")                                                                  \
    X(REASON_NOT_SYNCHRONOUS, "decision_not_synchronous")                                                    \
    X(REASON_NO_EVIDENCE, "no_evidence_produced")                                                            \
    X(REASON_DESCENDANTS, "descendant_coverage_insufficient")                                                \
    X(REASON_EVIDENCE_MINIMUM, "evidence_minimum_unmet")                                                     \
    X(REASON_BOUNDARY, "platform_boundary_not_allowed")                                                      \
    X(REASON_SETUP, "setup_failed")                                                                          \
    X(REASON_POLICY, "policy_refused")
enum reason { REASONS(AS_ENUM) };
extern const char *const reason_tokens[];

#define LAUNCH_POSTURES(X)                                                                                   \
    X(LAUNCH_REFUSED, "refused")                                                                             \
    X(LAUNCH_DEGRADED, "degraded") X(LAUNCH_READY, "ready") X(LAUNCH_NO_BOUNDARY, "no_boundary")
enum launch_posture { LAUNCH_POSTURES(AS_ENUM) };
extern const char *const launch_posture_tokens[];

/* From weakest to strongest. */
enum outcome { OUTCOME_REFUSED, OUTCOME_UNMET, OUTCOME_DEGRADED, OUTCOME_OBSERVED, OUTCOME_ENFORCED };

struct planned {
    const struct requirement *requirement;
    enum outcome outcome;
    enum reason reason;
    const char *detail;
    bool still_observed; /* what a degraded requirement achieves */
    enum timing timing;
    enum descendants descendants;
};

struct refusal {
    enum domain domain; /* DOMAIN_COUNT if it is about the launch as a whole */
    enum reason reason;
    const char *detail;
};

struct plan {
    enum launch_posture posture;
    VEC(struct planned) controls;
    VEC(struct refusal) refusals;
};

struct plan negotiate(const struct spec *spec, const struct capabilities *capabilities);
/* The second gate: the evidence minimum and the acceptable boundaries. It can only refuse. */
void plan_apply_floor(struct plan *plan, const struct spec *spec, const struct capabilities *capabilities);
void plan_refuse(struct plan *plan, enum domain domain, enum reason reason, const char *detail);
bool plan_enforces(const struct plan *plan, enum control control);
/* The value of a ceiling that the plan applies, or 0. */
uint64_t plan_limit(const struct plan *plan, enum control control);
