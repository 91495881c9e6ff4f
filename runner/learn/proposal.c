#include "runner/learn/proposal.h"

#include "base/format/json_read.h"
#include "base/format/json_write.h"
#include "runner/learn/proposal_paths.h"

enum { SHORT_ID_LENGTH = 8, KIBI = 1024 };

static int setting_of(const char *key) {
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (text_equal(setting_info[id].key, key)) return (int)id;
    return -1;
}

static bool is_key(const char *key, enum list_id id) { return text_equal(key, list_info[id].key); }

static const char *identity_of(const struct proposed *entry) {
    return text_format("%s %s", entry->key,
                       entry->is_setting ? ""
                       : entry->name     ? entry->name
                                         : json_format(entry->value, JSON_SORTED));
}

/* A higher setting is a looser one, and so covers both runs. */
static void merge_into(struct proposal *proposal, struct proposed *known, const struct proposed *entry) {
    known->runs += known->last_run != entry->last_run;
    known->last_run = entry->last_run;
    if (!entry->note) known->note = NULL;
    if (entry->is_setting && json_object_get_uint64(entry->value) > json_object_get_uint64(known->value))
        known->value = entry->value;
    if (entry->name && !json_object_equal(known->value, entry->value))
        PUSH(&proposal->left_out, text_format("another run's value for %s in %s, which is %s", entry->name,
                                              entry->key, json_object_get_string(entry->value)));
}

static void add_entry(struct proposal *proposal, struct json_object *indices, struct proposed entry) {
    const char *identity = identity_of(&entry);
    struct json_object *known = json_object_object_get(indices, identity);
    const size_t index = known ? json_object_get_uint64(known) : proposal->entries.count;
    if (index < proposal->entries.count) {
        merge_into(proposal, &proposal->entries.items[index], &entry);
        return;
    }
    json_set(indices, identity, json_object_new_uint64(index));
    PUSH(&proposal->entries, entry);
}

static struct json_object *setting_value(enum setting_id id, uint64_t value) {
    const struct setting_info *info = &setting_info[id];
    const char *suffix = "KMGT";
    if (info->unit == UNIT_COUNT || info->unit == UNIT_SECONDS) return json_object_new_uint64(value);
    if (info->unit == UNIT_BYTES) {
        if (!value || value % KIBI) return json_object_new_uint64(value);
        for (value /= KIBI; suffix[1] && value % KIBI == 0; value /= KIBI) suffix++;
        return json_new_text(text_format("%ju%c", (uintmax_t)value, *suffix));
    }
    for (uint64_t i = 0; info->unit == UNIT_CHOICE && i <= value; i++)
        if (!info->choices[i]) return json_object_new_uint64(value);
    const char *text = setting_text(id, value);
    return id == SETTING_UNDOABLE ? json_object_new_boolean(text_equal(text, "true")) : json_new_text(text);
}

static bool restricts(const struct proposed *entry) {
    static const enum list_id lists[] = {
        LIST_READ_DENY, LIST_WRITE_DENY, LIST_PROTECT,       LIST_HOSTS_DENY,
        LIST_HTTP,      LIST_GIT,        LIST_SYSCALLS_DENY, LIST_CAPABILITIES_DENY};
    for (size_t i = 0; i < COUNT(lists); i++)
        if (is_key(entry->key, lists[i])) return true;
    return entry->is_setting;
}

static int section_of(const char *key) {
    static const char *const first[] = {"include", "filesystem", "network", NULL};
    int index = words_find(first, text_slice(key, strcspn(key, ".")));
    return index < 0 ? (int)COUNT(first) : index;
}

static bool is_profile_of_files(const struct proposed *entry) {
    static const char *const names[] = {"workspace", "ci", NULL};
    return text_equal(entry->key, "include") && words_find(names, json_object_get_string(entry->value)) >= 0;
}

static int compare_entries(const void *left, const void *right) {
    const struct proposed *a = left, *b = right;
    ARENA_SCOPE;
    int order = section_of(a->key) - section_of(b->key);
    if (!order) order = strcmp(a->key, b->key);
    if (!order) order = is_profile_of_files(b) - is_profile_of_files(a);
    return order ? order : strcmp(identity_of(a), identity_of(b));
}

static bool was_used_by_any(struct json_object *records, const char *destination) {
    EACH_JSON (record, records)
        EACH_JSON (host, json_at(record, "hosts")) {
            const char *rest = host ? text_after(json_object_get_string(host), destination) : NULL;
            if (rest && (!*rest || *rest == ':')) return true;
        }
    return false;
}

/* It was allowed later in that run, or in another. */
static bool is_granted_after_all(struct json_object *records, const struct proposed_paths *paths,
                                 struct json_object *record, struct json_object *refusal) {
    const char *key = json_text_at(refusal, "key"), *target = json_text_at(refusal, "target");
    if (!key || !target) return false;
    if (is_key(key, LIST_HOSTS)) return was_used_by_any(records, target);
    return (is_key(key, LIST_READ) || is_key(key, LIST_WRITE)) &&
           proposed_paths_cover(paths, record, target, is_key(key, LIST_WRITE));
}

static void add_once(strings *list, struct json_object *seen, const char *text) {
    if (!text || json_object_object_get_ex(seen, text, NULL)) return;
    json_set(seen, text, NULL);
    PUSH(list, text);
}

static void add_remarks(struct proposal *proposal, struct json_object *records,
                        const struct proposed_paths *paths) {
    struct json_object *seen = json_keep(json_object_new_object());
    EACH_JSON (record, records) {
        const char *id = json_text_at(record, "run_id"), *failure = json_text_at(record, "failure");
        PUSH(&proposal->run_ids, id ? id : "");
        if (failure)
            PUSH(&proposal->lost, text_format("whatever run %.*s did not get to, since it %s",
                                              SHORT_ID_LENGTH, id ? id : "", failure));
        EACH_JSON (remark, json_at(record, "left_out"))
            add_once(&proposal->left_out, seen, json_text_at(remark, "text"));
        EACH_JSON (remark, json_at(record, "lost"))
            add_once(&proposal->lost, seen, json_text_at(remark, "text"));
        EACH_JSON (remark, json_at(record, "refused"))
            if (!is_granted_after_all(records, paths, record, remark))
                add_once(&proposal->refused, seen, json_text_at(remark, "text"));
    }
}

struct proposal proposal_of(struct json_object *records) {
    struct proposal proposal = {0}, of_paths = {0};
    struct proposed_paths paths;
    struct json_object *indices = json_keep(json_object_new_object());
    proposed_paths_add(&of_paths, records, &paths);
    proposal.left_out = of_paths.left_out;
    proposal.lost = of_paths.lost;
    EACH (entry, &of_paths.entries) add_entry(&proposal, indices, *entry);
    EACH_JSON (record, records)
        EACH_JSON (entry, json_at(record, "entries")) {
            const char *key = json_text_at(entry, "key");
            if (!key || !*key || !json_at(entry, "value")) continue;
            add_entry(&proposal, indices,
                      (struct proposed){key, json_text_at(entry, "name"), json_at(entry, "value"),
                                        json_text_at(entry, "note"), setting_of(key) >= 0, 1,
                                        record_index + 1});
        }
    EACH (entry, &proposal.entries) {
        if (restricts(entry) && entry->runs < json_count(records) && !entry->note)
            entry->note = "not every run had it";
        if (entry->is_setting)
            entry->value = json_keep(
                setting_value((enum setting_id)setting_of(entry->key), json_object_get_uint64(entry->value)));
    }
    SORT(&proposal.entries, compare_entries);
    add_remarks(&proposal, records, &paths);
    proposed_paths_free(&paths);
    return proposal;
}
