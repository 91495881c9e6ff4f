#include "policy/compose/cascade.h"

#include "policy/rules.h"

/* A write grant includes reading. */
static rules readable(const struct document *document) {
    rules both = {0};
    EACH (rule, &document->lists[LIST_READ].rules) PUSH(&both, *rule);
    EACH (rule, &document->lists[LIST_WRITE].rules) PUSH(&both, *rule);
    rules_normalise(&both);
    return both;
}

static void intersect_into(struct list *into, const struct list *tier, enum entry_kind kind) {
    if (tier->state == STATE_ABSENT || into->state == STATE_EMPTY) return;
    if (into->state == STATE_ABSENT || tier->state == STATE_EMPTY)
        *into = *tier;
    else
        into->rules = rules_intersect(&into->rules, &tier->rules, kind);
}

static void report_conflicts(const documents *tiers, enum list_id id, struct diagnostics *found) {
    rules all = {0};
    EACH (tier, tiers)
        EACH (rule, &(*tier)->lists[id].rules) PUSH(&all, *rule);
    rules_normalise(&all);
    for (size_t i = 1; i < all.count; i++)
        if (text_equal(all.items[i - 1].text, all.items[i].text))
            diagnose_error(found, &all.items[i].origin,
                           "%s gives %s another value than %s does; make them agree", list_info[id].key,
                           all.items[i].text, origin_text(&all.items[i - 1].origin));
}

void cascade_check(const documents *tiers, struct diagnostics *found) {
    size_t count = 0;
    EACH (tier, tiers) count += (*tier)->lists[LIST_HTTP].rules.count + (*tier)->lists[LIST_GIT].rules.count;
    if (count > MAX_REQUEST_RULES) diagnose_error(found, NULL, TOO_MANY_REQUEST_RULES, MAX_REQUEST_RULES);
    report_conflicts(tiers, LIST_PINS, found);
    report_conflicts(tiers, LIST_ENV_SET, found);
}

static struct list combine(const documents *tiers, enum list_id id) {
    struct list result = {0};
    EACH (tier, tiers) {
        struct list list = (*tier)->lists[id];
        if (id == LIST_READ && list.state == STATE_LISTED) list.rules = readable(*tier);
        if (list_info[id].merge == MERGE_INTERSECT) {
            intersect_into(&result, &list, list_info[id].entry);
        } else if (list.state != STATE_ABSENT) {
            if (list.state > result.state) result = (struct list){list.state, list.origin, result.rules};
            EACH (rule, &list.rules) PUSH(&result.rules, *rule);
        }
    }
    if (list_info[id].merge == MERGE_UNITE) rules_normalise(&result.rules);
    return result;
}

/* Writing includes reading, so it stops where reading does. Naming a path for reading does not name it for
 * writing. */
static rules within_readable(const rules *write, const rules *read) {
    rules whole = {0}, kept = {0};
    EACH (rule, write)
        if (rules_holding(read, rule->text)) PUSH(&whole, *rule);
    EACH (rule, read) {
        if (!rules_holding(write, rule->text) || rules_holding(&whole, rule->text)) continue;
        PUSH(&kept, *rule);
        kept.items[kept.count - 1].implicit = true;
    }
    EACH (rule, &whole) PUSH(&kept, *rule);
    rules_normalise(&kept);
    return kept;
}

/* The cache outlives the run, so a tier that limits writing has to ask for it too. */
static void limit_cache(const documents *tiers, struct document *effective) {
    EACH (tier, tiers) {
        const struct list *write = &(*tier)->lists[LIST_WRITE];
        if (write->state != STATE_ABSENT && !(*tier)->settings[SETTING_CACHE].stated &&
            effective->settings[SETTING_CACHE].stated)
            document_tighten(effective, SETTING_CACHE,
                             &(struct setting){.stated = true, .origin = write->origin});
    }
}

/* The rules of several tiers have no common form, so each keeps its tier, and the proxy asks every tier. */
static void number_request_rules(const documents *tiers) {
    unsigned number = 0;
    EACH (tier, tiers) {
        number += (*tier)->lists[LIST_HTTP].rules.count || (*tier)->lists[LIST_GIT].rules.count;
        for (enum list_id id = LIST_HTTP; id <= LIST_GIT; id++)
            EACH (rule, &(*tier)->lists[id].rules) {
                rule->tier = number;
                rule->takes_flags = (*tier)->takes_flags;
            }
    }
}

struct document *cascade(const documents *tiers) {
    struct document *effective = NEW(struct document);
    number_request_rules(tiers);
    EACH (tier, tiers)
        EACH (rule, &(*tier)->lists[LIST_BROKERED].rules)
            if (rule->exclusive == EXCLUSIVE_TRUE) PUSH(&effective->exclusive, *rule);
    for (enum list_id id = 0; id < LIST_COUNT; id++) effective->lists[id] = combine(tiers, id);
    const struct list *read = &effective->lists[LIST_READ];
    struct list *write = &effective->lists[LIST_WRITE];
    if (read->state != STATE_ABSENT) write->rules = within_readable(&write->rules, &read->rules);
    EACH (tier, tiers)
        for (enum setting_id id = 0; id < SETTING_COUNT; id++)
            document_tighten(effective, id, &(*tier)->settings[id]);
    EACH (tier, tiers)
        EACH (rule, &(*tier)->tool_rules) PUSH(&effective->tool_rules, *rule);
    limit_cache(tiers, effective);
    return effective;
}

static const struct origin *denies(const struct document *document, enum list_id id,
                                   const struct rule *rule) {
    const rules *list = &document->lists[id].rules;
    const struct rule *denial = list_info[id].entry == ENTRY_PATH
                                    ? rules_matching(list, rule->text)
                                    : rules_covering(list, list_info[id].entry, rule);
    return denial ? &denial->origin : NULL;
}

/* A tier that allows `*` has not allowed a private address, so a flag may not either. */
static bool reaches(const rules *allowed, const struct host_pattern *host) {
    enum reach needed = host_pattern_needs(host);
    if (needed > host->reach) needed = host->reach;
    EACH (rule, allowed)
        if (rule->host->reach >= needed && host_pattern_covers(rule->host, host)) return true;
    return false;
}

static const struct origin *omits(const struct document *document, enum list_id id, const struct rule *rule) {
    const struct list *list = &document->lists[id];
    if (list->state == STATE_ABSENT) return NULL;
    if (id == LIST_HOSTS) return reaches(&list->rules, rule->host) ? NULL : &list->origin;
    if (rules_covering(&list->rules, list_info[id].entry, rule)) return NULL;
    bool writable = id == LIST_READ && list->state == STATE_LISTED &&
                    rules_holding(&document->lists[LIST_WRITE].rules, rule->text);
    return writable ? NULL : &list->origin;
}

const struct origin *cascade_forbids(const struct document *document, enum list_id id,
                                     const struct rule *rule) {
    bool file = id == LIST_READ || id == LIST_WRITE, outbound = id == LIST_HOSTS || id == LIST_HOST_PORTS;
    const struct origin *reasons[] = {
        file || id == LIST_SOCKETS ? denies(document, LIST_READ_DENY, rule) : NULL,
        file ? document_restricts(document, "file_read") : NULL,
        id == LIST_WRITE ? denies(document, LIST_WRITE_DENY, rule) : NULL,
        id == LIST_WRITE ? denies(document, LIST_PROTECT, rule) : NULL,
        id == LIST_WRITE ? document_restricts(document, "file_write") : NULL,
        id == LIST_HOSTS ? denies(document, LIST_HOSTS_DENY, rule) : NULL,
        outbound ? document_restricts(document, "network_outbound") : NULL,
        id == LIST_PUBLISH ? document_restricts(document, "network_inbound") : NULL,
        omits(document, id, rule),
        id == LIST_WRITE ? omits(document, LIST_READ, rule) : NULL,
    };
    for (size_t i = 0; i < COUNT(reasons); i++)
        if (reasons[i]) return reasons[i];
    return NULL;
}

void cascade_extend(const documents *tiers, const struct document *additions) {
    const struct document *before = cascade(tiers);
    struct document *last = tiers->items[tiers->count - 1];
    /* Stating a list that the last tier left to broader tiers would narrow it, so the list starts from what
     * they grant. */
    for (enum list_id id = 0; id < LIST_COUNT; id++) {
        if (list_info[id].merge != MERGE_INTERSECT || last->lists[id].state != STATE_ABSENT ||
            additions->lists[id].state == STATE_ABSENT)
            continue;
        rules granted = id == LIST_READ ? readable(before) : before->lists[id].rules;
        EACH (rule, &granted) document_add(last, id, *rule);
    }
    document_merge(last, additions);
    for (enum list_id id = 0; id < LIST_COUNT; id++) rules_normalise(&last->lists[id].rules);
}

static void drop_assignments(struct document *profile, const struct document *other) {
    rules kept = {0}, *own = &profile->lists[LIST_ENV_SET].rules;
    EACH (rule, own)
        if (!rules_find(&other->lists[LIST_ENV_SET].rules, rule->text) &&
            !rules_find(&other->lists[LIST_ENV].rules, rule->text))
            PUSH(&kept, *rule);
    *own = kept;
}

static bool has_rule_meeting(const struct document *document, const struct host_pattern *host) {
    for (enum list_id id = LIST_HTTP; id <= LIST_GIT; id++)
        EACH (rule, &document->lists[id].rules)
            if (host_pattern_meet(rule->host, host, &(struct host_pattern){0})) return true;
    return false;
}

/* The profile's rules on a host would add to those of `tier`, while its others only restrict. */
static void drop_request_rules(struct document *profile, const struct document *tier) {
    for (enum list_id id = LIST_HTTP; id <= LIST_GIT; id++) {
        rules kept = {0};
        EACH (rule, &profile->lists[id].rules)
            if (!has_rule_meeting(tier, rule->host)) PUSH(&kept, *rule);
        profile->lists[id].rules = kept;
        if (!kept.count) profile->lists[id].state = STATE_ABSENT;
    }
}

void cascade_keep_unstated(struct document *profile, const documents *tiers, const struct document *flags) {
    drop_assignments(profile, flags);
    EACH (tier, tiers) {
        drop_request_rules(profile, *tier);
        drop_assignments(profile, *tier);
        for (enum list_id id = 0; id < LIST_COUNT; id++)
            if (list_info[id].merge == MERGE_INTERSECT && (*tier)->lists[id].state != STATE_ABSENT)
                profile->lists[id] = (struct list){0};
        for (enum setting_id id = 0; id < SETTING_COUNT; id++)
            if ((*tier)->settings[id].stated) profile->settings[id] = (struct setting){0};
    }
}
