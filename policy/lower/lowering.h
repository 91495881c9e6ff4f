/* What the parts of lowering share: reading the effective policy, and adding requirements to the spec. */
#pragma once

#include "policy/spec.h"

struct lowering {
    const struct document *effective;
    struct spec *spec;
};

static inline const rules *rules_of(const struct lowering *lowering, enum list_id id) {
    return &lowering->effective->lists[id].rules;
}

static inline enum list_state state_of(const struct lowering *lowering, enum list_id id) {
    return lowering->effective->lists[id].state;
}

static inline bool restricts(const struct lowering *lowering, const char *capability) {
    return document_restricts(lowering->effective, capability);
}

struct requirement *require(const struct lowering *lowering, enum control control, bool stated);
/* NULL if there are no rules. */
struct requirement *require_rules(const struct lowering *lowering, enum control control, const char *verb,
                                  const rules *list);
/* Absent and empty both close the domain, and a closed domain is a control like any other. */
void require_scope(const struct lowering *lowering, enum control control, enum list_state state,
                   const rules *list);
void require_limit(const struct lowering *lowering, enum control control, enum setting_id id);
/* Returns whether the policy requires the broker. */
bool require_broker(const struct lowering *lowering, enum control control, enum setting_id id);
