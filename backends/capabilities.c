#include "backends/capabilities.h"

const char *const timing_tokens[] = {TIMINGS(AS_TOKEN)};
const char *const egress_mode_tokens[] = {EGRESS_MODES(AS_TOKEN)};

void capabilities_enforce(struct capabilities *capabilities, enum control control) {
    capabilities->controls[control] = (struct capability){
        .reported = true,
        .support = SUPPORT_FULL,
        .mediation = MEDIATION_ENFORCE,
        .timing = TIMING_PRE,
        .synchrony = SYNCHRONY_SYNC,
        .failure = FAIL_CLOSED,
        .descendants = DESCENDANTS_TREE,
    };
}

void capabilities_offer_closed(struct capabilities *capabilities) {
    static const enum control offered[] = {
        CONTROL_READ_SCOPE,
        CONTROL_READ_DENY,
        CONTROL_WRITE_SCOPE,
        CONTROL_WRITE_DENY,
        CONTROL_WRITE_PROTECT,
        CONTROL_NO_DELETION,
        CONTROL_UNDO,
        CONTROL_TRANSACTION,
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
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        capabilities_withhold(capabilities, control, "unsupported in this release");
    for (size_t i = 0; i < COUNT(offered); i++) capabilities_enforce(capabilities, offered[i]);
}

void capabilities_observe(struct capabilities *capabilities, enum control control) {
    struct capability *capability = &capabilities->controls[control];
    capabilities_enforce(capabilities, control);
    capability->mediation = MEDIATION_OBSERVE;
    capability->timing = TIMING_POST;
    capability->synchrony = SYNCHRONY_BEST_EFFORT;
}

void capabilities_withhold(struct capabilities *capabilities, enum control control, const char *reason) {
    capabilities->controls[control] =
        (struct capability){.reported = true, .support = SUPPORT_NONE, .reason = reason};
}

void capabilities_offer(struct capabilities *capabilities, enum control control, const char *problem) {
    if (problem)
        capabilities_withhold(capabilities, control, problem);
    else
        capabilities_enforce(capabilities, control);
}

void capabilities_limit(struct capabilities *capabilities, enum domain domain, const char *text) {
    notes_add(&capabilities->limitations, domain, "%s", text);
    for (enum control control = 0; control < CONTROL_COUNT; control++) {
        struct capability *capability = &capabilities->controls[control];
        if (control_info[control].domain == domain && capability->support == SUPPORT_FULL)
            capability->support = SUPPORT_PARTIAL;
    }
}

bool capabilities_equal(const struct capabilities *a, const struct capabilities *b) {
    if (a->egress_mode != b->egress_mode || a->limitations.count != b->limitations.count) return false;
    if ((a->cgroup ? a->cgroup->source : CGROUP_NONE) != (b->cgroup ? b->cgroup->source : CGROUP_NONE))
        return false;
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        if (a->controls[control].support != b->controls[control].support) return false;
    for (size_t i = 0; i < a->limitations.count; i++)
        if (!text_equal(a->limitations.items[i].text, b->limitations.items[i].text)) return false;
    return true;
}

const char *capabilities_fact(const struct capabilities *capabilities, const char *name) {
    EACH (fact, &capabilities->facts)
        if (text_equal(fact->name, name)) return fact->value;
    return NULL;
}
