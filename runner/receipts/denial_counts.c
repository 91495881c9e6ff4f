#include "runner/receipts/denial_counts.h"

#include "base/format/json_read.h"
#include "base/format/json_write.h"

#include <json-c/json.h>

enum { MAX_FIELD_BYTES = 512 };

static const char *const fields[] = {"action", "target", "cause", "source"};

struct ranked {
    const char *key;
    struct json_object *entry;
    uint64_t runs, count;
};
typedef VEC(struct ranked) ranking;

static uint64_t number_at(struct json_object *from, const char *key) {
    return json_object_get_uint64(json_at(from, key));
}

static void increase(struct json_object *entry, const char *key, uint64_t more) {
    uint64_t sum = 0;
    if (__builtin_add_overflow(number_at(entry, key), more, &sum)) sum = UINT64_MAX;
    json_set(entry, key, json_object_new_uint64(sum));
}

static int compare_commonest_first(const void *left, const void *right) {
    const struct ranked *a = left, *b = right;
    if (a->runs != b->runs) return a->runs < b->runs ? 1 : -1;
    if (a->count != b->count) return a->count < b->count ? 1 : -1;
    return strcmp(a->key, b->key);
}

static ranking rank(const struct denial_counts *counts) {
    ranking all = {0};
    json_object_object_foreach(counts->table, key, entry)
        PUSH(&all, (struct ranked){key, entry, number_at(entry, "runs"), number_at(entry, "count")});
    SORT(&all, compare_commonest_first);
    return all;
}

static void drop_rarer_half(struct denial_counts *counts) {
    const ranking all = rank(counts);
    for (size_t i = all.count / 2; i < all.count; i++)
        json_object_object_del(counts->table, all.items[i].key);
    counts->has_dropped = true;
}

static void add_denial(struct denial_counts *counts, struct json_object *event) {
    ARENA_SCOPE;
    struct json_object *fresh = json_keep(json_object_new_object());
    for (size_t i = 0; i < COUNT(fields); i++) {
        const char *text = json_text_at(event, fields[i]);
        json_set(fresh, fields[i],
                 json_new_text(text ? text_slice(text, strnlen(text, MAX_FIELD_BYTES)) : NULL));
    }
    const char *key = json_format(fresh, JSON_COMPACT);
    struct json_object *entry = json_object_object_get(counts->table, key);
    if (!entry && json_object_object_length(counts->table) >= MAX_COUNTED_DENIALS) drop_rarer_half(counts);
    if (!entry) entry = json_set(counts->table, key, json_object_get(fresh));
    increase(entry, "runs", number_at(entry, "latest_run") != counts->runs);
    increase(entry, "count", json_at(event, "count") ? number_at(event, "count") : 1);
    json_set(entry, "latest_run", json_object_new_uint64(counts->runs));
}

void denial_counts_init(struct denial_counts *counts) {
    *counts = (struct denial_counts){.table = json_keep(json_object_new_object())};
}

void denial_counts_add(struct denial_counts *counts, struct json_object *events) {
    counts->runs++;
    EACH_JSON (event, events)
        if (json_is(event, "type", "denial")) add_denial(counts, event);
}

struct json_object *denial_counts_top(const struct denial_counts *counts, size_t limit) {
    const ranking all = rank(counts);
    struct json_object *top = json_object_new_array();
    for (size_t i = 0; i < all.count && i < limit; i++) {
        json_object_object_del(all.items[i].entry, "latest_run");
        json_append(top, json_object_get(all.items[i].entry));
    }
    return top;
}
