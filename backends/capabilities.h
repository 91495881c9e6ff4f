/* What a backend can do on this host. It is a statement of ability, and never evidence about a run. */
#pragma once

#include "cgroup/root.h"
#include "policy/spec.h"

/* A zeroed capability offers nothing. */
enum mediation { MEDIATION_NONE, MEDIATION_OBSERVE, MEDIATION_ENFORCE };
enum synchrony { SYNCHRONY_NONE, SYNCHRONY_BEST_EFFORT, SYNCHRONY_SYNC };

#define TIMINGS(X)                                                                                           \
    X(TIMING_NONE, "none") X(TIMING_POST, "post") X(TIMING_IN_LINE, "in_line") X(TIMING_PRE, "pre")
enum timing { TIMINGS(AS_ENUM) };
extern const char *const timing_tokens[];

struct capability {
    bool reported;
    enum support support;
    const char *reason; /* why the support is none */
    enum mediation mediation;
    enum timing timing;
    enum synchrony synchrony;
    enum failure_posture failure;
    enum descendants descendants;
};

/* How the sandbox reaches the network. */
#define EGRESS_MODES(X)                                                                                      \
    X(EGRESS_CLOSED, "closed")                                                                               \
    X(EGRESS_TRANSPARENT, "transparent")                                                                     \
    X(EGRESS_VARIABLES, "proxy_variables")                                                                   \
    X(EGRESS_SHARED, "shared") X(EGRESS_MEDIATED, "mediated") X(EGRESS_DELEGATED, "delegated")
enum egress_mode { EGRESS_MODES(AS_ENUM) };
extern const char *const egress_mode_tokens[];

struct fact {
    const char *name, *value;
};

struct provenance {
    const char *version, *source, *license;
    bool modified;
    bool conformant; /* this version has passed the conformance suite */
};

struct capabilities {
    struct provenance provenance;
    const char *unavailable;  /* the cause and the cure, or NULL */
    const char *cannot_learn; /* why it does not emit EVENT_USED, or NULL */
    enum boundary boundary;
    struct capability controls[CONTROL_COUNT];
    notes limitations;                /* why support is partial */
    VEC(struct fact) facts;           /* what was found out about the host */
    const struct cgroup_root *cgroup; /* where the run can make its cgroup; NULL if none was sought */
    enum egress_mode egress_mode;     /* for the spec that it was narrowed to */
    bool resets_unreachable; /* a failed connect needs a TCP reset, since no ICMP error would reach the job */
    void *private;           /* what else the backend's probe found, for its own use */
};

/* Offers a control that the kernel decides before the effect, for the whole sandbox. */
void capabilities_enforce(struct capabilities *capabilities, enum control control);
/* Offers what needs no proxy and no ceiling, and withholds the rest. */
void capabilities_offer_closed(struct capabilities *capabilities);
/* Offers a control that acts only once its ceiling has been passed. */
void capabilities_observe(struct capabilities *capabilities, enum control control);
void capabilities_withhold(struct capabilities *capabilities, enum control control, const char *reason);
/* Offers it as enforced, or withholds it if `problem` is set. */
void capabilities_offer(struct capabilities *capabilities, enum control control, const char *problem);
/* Records a limitation, which makes what is offered in its domain partial. */
void capabilities_limit(struct capabilities *capabilities, enum domain domain, const char *text);
/* Whether two probes of one backend found the same. */
bool capabilities_equal(const struct capabilities *a, const struct capabilities *b);
/* NULL if it has none of that name. */
const char *capabilities_fact(const struct capabilities *capabilities, const char *name);
