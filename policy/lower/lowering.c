#include "policy/lower/lowering.h"

#include "base/path.h"
#include "policy/rules.h"

struct requirement *require(const struct lowering *lowering, enum control control, bool stated) {
    struct spec *spec = lowering->spec;
    enum domain domain = control_info[control].domain;
    bool waived = rules_find(rules_of(lowering, LIST_DEGRADED), domain_tokens[domain]);
    if (stated) spec->requested[domain] = REQUEST_STATED;
    PUSH(&spec->requirements, (struct requirement){.control = control,
                                                   .posture = waived ? POSTURE_DEGRADE : POSTURE_REQUIRED,
                                                   .descendants = DESCENDANTS_TREE});
    return &spec->requirements.items[spec->requirements.count - 1];
}

/* A path that another in the list holds adds nothing to the scope. */
static void select_rules(struct requirement *requirement, const char *verb, const rules *list) {
    const char *holder = NULL;
    requirement->scope = SCOPE_SELECTORS;
    EACH (rule, list) {
        if (holder && path_within(rule->text, holder)) continue;
        if (rule->place && !rule->pattern.base) holder = rule->text;
        PUSH(&requirement->selectors, text_format("%s:%s", verb, rule->text));
    }
}

/* aasm's own guards do not make a domain one that the policy stated. */
struct requirement *require_rules(const struct lowering *lowering, enum control control, const char *verb,
                                  const rules *list) {
    bool stated = false;
    if (!list->count) return NULL;
    EACH (rule, list) stated |= rule->origin.author != BY_AASM;
    struct requirement *requirement = require(lowering, control, stated);
    select_rules(requirement, verb, list);
    return requirement;
}

void require_scope(const struct lowering *lowering, enum control control, enum list_state state,
                   const rules *list) {
    struct requirement *requirement = require(lowering, control, state != STATE_ABSENT);
    if (state == STATE_LISTED || list->count) select_rules(requirement, "permit-only", list);
}

void require_limit(const struct lowering *lowering, enum control control, enum setting_id id) {
    const struct setting *setting = &lowering->effective->settings[id];
    if (!setting->stated) return;
    struct requirement *requirement = require(lowering, control, true);
    requirement->scope = SCOPE_LIMIT;
    requirement->limit = setting->value;
    PUSH(&requirement->selectors,
         text_format("%s=%s", key_name(setting_info[id].key), setting_text(id, setting->value)));
    /* A time limit cannot prevent anything: it acts only once the time has been used. */
    if (setting_info[id].unit == UNIT_SECONDS) requirement->intent = INTENT_OBSERVE;
}

bool require_broker(const struct lowering *lowering, enum control control, enum setting_id id) {
    const struct setting *posture = &lowering->effective->settings[id];
    return posture->stated && posture->value == BROKER_REQUIRED && require(lowering, control, true);
}
