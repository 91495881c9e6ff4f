/* What is known about one run, and the most that it lets a report claim. */
#pragma once

#include "backends/common/trace.h"
#include "backends/negotiate.h"
#include "netns/event.h"

#define EVIDENCE_KINDS(X)                                                                                    \
    X(EVIDENCE_CONFIGURED, "configured")                                                                     \
    X(EVIDENCE_INSTALLED, "installed")                                                                       \
    X(EVIDENCE_EXERCISED, "exercised")                                                                       \
    X(EVIDENCE_DECISION, "decision") X(EVIDENCE_VERIFIED, "independent_verification")
enum evidence_kind { EVIDENCE_KINDS(AS_ENUM) };
extern const char *const evidence_kind_tokens[];

/* From CLAIM_OBSERVED on, the terms assert coverage, and rise in rank. */
#define CLAIMS(X)                                                                                            \
    X(CLAIM_UNMEASURED, "unmeasured")                                                                        \
    X(CLAIM_UNSUPPORTED, "unsupported")                                                                      \
    X(CLAIM_PLANNED, "planned")                                                                              \
    X(CLAIM_EXPERIMENTAL, "experimental")                                                                    \
    X(CLAIM_DEGRADED, "degraded")                                                                            \
    X(CLAIM_OBSERVED, "observed")                                                                            \
    X(CLAIM_DETECTED, "detected")                                                                            \
    X(CLAIM_DENIED, "denied_before_execution")
enum claim { CLAIMS(AS_ENUM) };
extern const char *const claim_tokens[];

/* From weakest to strongest. */
#define BASES(X)                                                                                             \
    X(BASIS_NONE, "none")                                                                                    \
    X(BASIS_SETUP, "setup_only") X(BASIS_RUNTIME, "runtime_without_decision") X(BASIS_DECISION, "decision")
enum basis { BASES(AS_ENUM) };
extern const char *const basis_tokens[];

/* From weakest to strongest. */
#define CONTROL_STATES(X)                                                                                    \
    X(HELD_UNSUPPORTED, "unsupported")                                                                       \
    X(HELD_DEGRADED, "degraded")                                                                             \
    X(HELD_UNMEASURED, "unmeasured")                                                                         \
    X(HELD_OBSERVE_ONLY, "observe_only")                                                                     \
    X(HELD_PREVENTION, "prevention")
enum control_state { CONTROL_STATES(AS_ENUM) };
extern const char *const control_state_tokens[];

/* One system call that was refused before it had any effect. */
struct denial {
    const char *source; /* the mechanism, as the event log names it */
    enum domain domain;
    const char *call, *cause;
    /* For a refused path; otherwise NULL. `call` is then an action, as the event log names it. */
    const char *path, *token;
    const char *rule;      /* where the policy says so, if no flag lifts it; or NULL */
    const char *unprotect; /* the path whose protection the user could lift; or NULL */
};

/* What the project has held for review. */
struct held_summary {
    strings paths, changed; /* the second are those that this run wrote */
    strings differing;      /* protected paths whose entry in HEAD or the index is not the host's file */
    const char *unknown;    /* why `differing` could not be found; or NULL */
    const char *problem;    /* why something could not be held; or NULL */
};

struct counted_paths {
    strings first;
    size_t count;
};

enum { KEPT_DAYS = 14 };

/* The files that the program wrote outside its grants, by the paths that it meant. */
struct kept_summary {
    const char *directory; /* which has the copies, each under its whole path; or NULL */
    struct counted_paths kept, lost;
    const char *problem; /* why the first was lost; or NULL */
};

struct record {
    enum evidence_kind kind;
    enum domain domain;
    enum claim claim;
    const char *detail;
    const struct egress_event *event; /* if it came from the proxy */
    const struct denial *denial;      /* behind any other decision */
    uint64_t count;                   /* of that */
};

struct reached {
    enum control control;
    const char *detail;
};

struct counter {
    const char *name;
    uint64_t value;
};

struct resource_evidence {
    VEC(struct reached) reached;
    const char *ended_by; /* a ceiling's name, or NULL */
    const char *doubt;    /* what may have ended the run, though nothing shows it */
    VEC(struct counter) counters;
};

struct guest_facts {
    const char *kernel_release, *architecture; /* NULL if there is no guest */
};

struct evidence {
    struct guest_facts guest;
    VEC(struct record) records;
    uint64_t unlisted_denials; /* denials beyond the limit on records */
    notes shortfalls;          /* found after the run: a control did not hold as planned */
    struct held_summary held;
    struct kept_summary kept;
    strings warnings;
    struct egress_log egress;
    struct trace trace;
    struct resource_evidence resources;
};

struct assessment {
    enum control_state state;
    const char *detail;
    enum claim claim;
    enum basis basis;
};

/* `evidence` is NULL before launch. `experimental` is true of a backend that has not passed conformance. */
struct assessment assess(const struct spec *spec, const struct plan *plan, const struct evidence *evidence,
                         bool experimental, enum domain domain);
/* Whether anything is known to have been refused. */
bool evidence_has_decision(const struct evidence *evidence);
