#include "backends/capabilities.h"

const char *const timing_tokens[] = {TIMINGS(AS_TOKEN)};
const char *const way_out_tokens[] = {WAYS(AS_TOKEN)};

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

void capabilities_limit(struct capabilities *capabilities, enum domain domain, const char *text) {
    notes_add(&capabilities->limitations, domain, "%s", text);
    for (enum control control = 0; control < CONTROL_COUNT; control++) {
        struct capability *capability = &capabilities->controls[control];
        if (control_info[control].domain == domain && capability->support == SUPPORT_FULL)
            capability->support = SUPPORT_PARTIAL;
    }
}
