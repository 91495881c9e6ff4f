#include "policy/rules.h"

#include "base/path.h"

static int compare_optional(const char *a, const char *b) { return strcmp(a ? a : "", b ? b : ""); }

static int compare_meaning(const struct rule *a, const struct rule *b) {
    int order = path_compare(a->text, b->text);
    if (!order) order = compare_optional(a->value, b->value);
    if (!order) order = (int)a->tier - (int)b->tier;
    if (!order) order = (int)a->pattern.skips_packages - (int)b->pattern.skips_packages;
    return order ? order
                 : ((uintptr_t)a->lifted > (uintptr_t)b->lifted) -
                       ((uintptr_t)a->lifted < (uintptr_t)b->lifted);
}

/* Among duplicates, an explicit rule sorts before an implicit one, and so is the one that is kept. */
static int compare_rules(const void *left, const void *right) {
    const struct rule *a = left, *b = right;
    int order = compare_meaning(a, b);
    if (!order && a->host) order = (int)b->host->reach - (int)a->host->reach;
    if (!order) order = (int)a->liftable - (int)b->liftable;
    if (!order) order = (int)a->implicit - (int)b->implicit;
    if (!order) order = (int)a->optional - (int)b->optional;
    /* Git rules narrow a host that only a profile allows. */
    if (!order && a->host) order = (a->origin.author == BY_PROFILE) - (b->origin.author == BY_PROFILE);
    if (!order) order = (int)a->origin.author - (int)b->origin.author;
    if (!order) order = compare_optional(a->origin.source, b->origin.source);
    return order ? order : (int)a->origin.line - (int)b->origin.line;
}

/* Two spellings can lead to one path, and the symlinks of both must be kept. */
static void merge_links(struct rule *kept, const struct rule *repeat) {
    if (!kept->place || !repeat->place || kept->place == repeat->place || !repeat->place->links.count) return;
    struct resolved_path *both = NEW(struct resolved_path);
    *both = *kept->place;
    both->links.capacity = both->links.count;
    EACH (link, &repeat->place->links) PUSH(&both->links, *link);
    kept->place = both;
}

static void merge_repeat(struct rule *kept, const struct rule *repeat) {
    if (repeat->exclusive > kept->exclusive) kept->exclusive = repeat->exclusive;
    if (!repeat->derived_from) kept->derived_from = NULL;
    merge_links(kept, repeat);
}

void rules_normalise(rules *list) {
    SORT(list, compare_rules);
    size_t kept = 0;
    EACH (rule, list) {
        if (kept && compare_meaning(&list->items[kept - 1], rule) == 0)
            merge_repeat(&list->items[kept - 1], rule);
        else
            list->items[kept++] = *rule;
    }
    list->count = kept;
}

const struct rule *rules_find(const rules *list, const char *text) {
    EACH (rule, list)
        if (text_equal(rule->text, text)) return rule;
    return NULL;
}

/* The last rule that sorts at or before `text`. */
static const struct rule *floor_of(const rules *list, const char *text) {
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (path_compare(list->items[middle].text, text) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &list->items[low - 1] : NULL;
}

const struct rule *rules_holding(const rules *list, const char *path) {
    for (;;) {
        const struct rule *before = floor_of(list, path);
        if (!before || path_within(path, before->text)) return before;
        if (text_equal(path, "/")) return NULL;
        /* Any rule that holds the path sorts before this one, and so holds it too. */
        do path = path_parent(path);
        while (!path_within(before->text, path) && path[1]);
    }
}

struct pattern rule_pattern(const struct rule *rule) {
    return rule->pattern.base ? rule->pattern : (struct pattern){rule->text, "", false};
}

bool rule_is_lifted(const struct rule *rule, const char *path) {
    return rule->lifted && patterns_cover(rule->lifted, path);
}

const struct rule *rules_matching(const rules *list, const char *path) {
    EACH (rule, list) {
        const struct pattern pattern = rule_pattern(rule);
        if (!rule->git_control && pattern_match(&pattern, path).covers && !rule_is_lifted(rule, path))
            return rule;
    }
    return NULL;
}

static bool same_binding(const struct rule *a, const struct rule *b) {
    return compare_optional(a->variable, b->variable) == 0 && compare_optional(a->value, b->value) == 0;
}

static bool covers(enum entry_kind kind, const struct rule *outer, const struct rule *inner) {
    if (!same_binding(outer, inner)) return false;
    if (outer->host) return host_pattern_covers(outer->host, inner->host);
    if (kind == ENTRY_VARIABLE && text_ends_with(outer->text, "*"))
        return strncmp(outer->text, inner->text, strlen(outer->text) - 1) == 0;
    return text_equal(outer->text, inner->text);
}

const struct rule *rules_covering(const rules *list, enum entry_kind kind, const struct rule *rule) {
    if (kind == ENTRY_PATH) return rules_holding(list, rule->text);
    EACH (candidate, list)
        if (covers(kind, candidate, rule)) return candidate;
    return NULL;
}

/* One list can name the host and the other the port, so the result may be a rule of neither. */
static void add_common_hosts(rules *common, const struct rule *rule, const rules *others) {
    EACH (other, others) {
        struct host_pattern both;
        if (!same_binding(rule, other) || !host_pattern_meet(rule->host, other->host, &both)) continue;
        struct rule met = host_pattern_covers(rule->host, other->host) ? *other : *rule;
        met.host = memcpy(NEW(struct host_pattern), &both, sizeof both);
        met.optional = rule->optional && other->optional;
        if (rule->exclusive != other->exclusive) met.exclusive = EXCLUSIVE_UNSTATED;
        met.text = host_pattern_text(&both);
        if (met.variable) met.text = text_format("%s@%s", met.variable, met.text);
        PUSH(common, met);
    }
}

static bool is_one_name(const struct rule *rule) { return rule->host && rule->host->kind == HOST_NAME; }

static int compare_names(const void *left, const void *right) {
    return strcmp(((const struct rule *)left)->host->name, ((const struct rule *)right)->host->name);
}

/* The part of a list, sorted by name, that has the name of `rule`. */
static rules with_same_name(const rules *names, const struct rule *rule) {
    struct rule *first =
        names->count ? bsearch(rule, names->items, names->count, sizeof *rule, compare_names) : NULL;
    size_t count = 0;
    while (first && first > names->items && compare_names(first - 1, rule) == 0) first--;
    while (first && first + count < names->items + names->count && compare_names(first + count, rule) == 0)
        count++;
    return (rules){first, count, 0};
}

/* Long lists are mostly of single names, and each of those can meet only its own, or a pattern. */
rules rules_intersect(const rules *a, const rules *b, enum entry_kind kind) {
    rules common = {0}, names = {0}, patterns = {0};
    EACH (rule, b)
        if (rule->host) PUSH(is_one_name(rule) ? &names : &patterns, *rule);
    SORT(&names, compare_names);
    EACH (rule, a) {
        const rules alike = is_one_name(rule) ? with_same_name(&names, rule) : names;
        if (rule->host) add_common_hosts(&common, rule, &alike);
        if (rule->host) add_common_hosts(&common, rule, &patterns);
        if (!rule->host && rules_covering(b, kind, rule)) PUSH(&common, *rule);
    }
    EACH (rule, b)
        if (!rule->host && rules_covering(a, kind, rule)) PUSH(&common, *rule);
    rules_normalise(&common);
    return common;
}

strings rules_texts(const rules *list) {
    strings texts = {0};
    EACH (rule, list) PUSH(&texts, rule->text);
    return texts;
}
