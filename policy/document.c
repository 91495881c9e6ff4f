#include "policy/document.h"

#include "policy/leases/lease.h"
#include "policy/rules.h"

#include <inttypes.h>

#define AS_INFO(id, ...) [id] = {__VA_ARGS__},
const struct list_info list_info[LIST_COUNT] = {LISTS(AS_INFO)};
const struct setting_info setting_info[SETTING_COUNT] = {SETTINGS(AS_INFO)};

void document_state(struct document *document, enum list_id id, struct origin origin) {
    struct list *list = &document->lists[id];
    if (list->state == STATE_ABSENT) *list = (struct list){.state = STATE_EMPTY, .origin = origin};
}

void document_add(struct document *document, enum list_id id, struct rule rule) {
    document_state(document, id, rule.origin);
    document->lists[id].state = STATE_LISTED;
    PUSH(&document->lists[id].rules, rule);
}

struct rule rule_of_host(struct host_pattern host, struct origin origin) {
    return (struct rule){.text = host_pattern_text(&host),
                         .host = memcpy(NEW(struct host_pattern), &host, sizeof host),
                         .origin = origin};
}

void document_allow_ruled_host(struct document *document, const struct rule *rule) {
    const uint16_t ports[] = {rule->host->port ? rule->host->port : PORT_OF_HTTPS, PORT_OF_HTTP};
    struct host_pattern host = *rule->host;
    for (size_t i = 0; i < (rule->host->port ? 1 : COUNT(ports)); i++) {
        host.port = ports[i];
        struct rule entry = rule_of_host(host, rule->origin);
        entry.implicit = true;
        entry.optional = i > 0;
        document_add(document, LIST_HOSTS, entry);
    }
}

void document_tighten(struct document *document, enum setting_id id, const struct setting *setting) {
    struct setting *current = &document->settings[id];
    if (setting->stated && (!current->stated || setting->value < current->value)) *current = *setting;
}

void document_close_network(struct document *document, struct origin origin) {
    static const enum list_id grants[] = {LIST_HOSTS, LIST_PINS, LIST_HOST_PORTS, LIST_PUBLISH};
    for (size_t i = 0; i < COUNT(grants); i++) document_state(document, grants[i], origin);
}

void document_merge(struct document *into, const struct document *from) {
    for (enum list_id id = 0; id < LIST_COUNT; id++) {
        const struct list *list = &from->lists[id];
        if (list->state != STATE_ABSENT) document_state(into, id, list->origin);
        if (list->state == STATE_LISTED) into->lists[id].state = STATE_LISTED;
        EACH (rule, &list->rules) document_add(into, id, *rule);
    }
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) document_tighten(into, id, &from->settings[id]);
    EACH (rule, &from->tool_rules) PUSH(&into->tool_rules, *rule);
    const size_t earlier = into->leases.count;
    EACH (lease, &from->leases)
        if (!lease_is_in(into, earlier, lease)) PUSH(&into->leases, *lease);
    into->includes_tool |= from->includes_tool;
    if (!into->tool) into->tool = from->tool;
}

const struct origin *document_restricts(const struct document *document, const char *capability) {
    const struct rule *denial = rules_find(&document->lists[LIST_CAPABILITIES_DENY].rules, capability);
    const struct list *allowed = &document->lists[LIST_CAPABILITIES];
    if (denial) return &denial->origin;
    return allowed->state == STATE_LISTED && !rules_find(&allowed->rules, capability) ? &allowed->origin
                                                                                      : NULL;
}

const char *rule_tier_text(const struct document *effective, const struct rule *rule) {
    for (enum list_id id = LIST_HTTP; id <= LIST_GIT && rule->tier; id++)
        EACH (other, &effective->lists[id].rules)
            if (other->tier != rule->tier) return text_format(" (tier %u)", rule->tier);
    return "";
}

const char *setting_text(enum setting_id id, uint64_t value) {
    if (setting_info[id].unit == UNIT_CHOICE) return setting_info[id].choices[value];
    if (setting_info[id].unit == UNIT_MILLI) return text_format("%.12g", (double)value / 1000);
    return text_format("%" PRIu64, value);
}

const char *key_name(const char *key) {
    const char *dot = strrchr(key, '.');
    return dot ? dot + 1 : key;
}
