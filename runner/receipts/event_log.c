#include "runner/receipts/event_log.h"

#include "base/format/json_write.h"
#include "runner/explain/log_entries.h"

#include <json-c/json.h>
#include <time.h>

enum { SECTION_ROOM = 4 << 20, ROOM_FOR_EARLY_REPEATS = SECTION_ROOM / 4 };

static const struct {
    const char *source, *what;
} sections[] = {
    [LOG_PROXY_DECISIONS] = {"proxy", "refusals with long names"},
    [LOG_GUARD_DECISIONS] = {"guard", "refused paths with long names"},
    [LOG_OTHER_DECISIONS] = {"supervisor", "refused calls with long texts"},
    [LOG_SHIM_DENIALS] = {"shim", "failed calls with long names"},
    [LOG_OBSERVATIONS] = {"supervisor", "events that are not denials"},
    [LOG_REPEATS] = {"supervisor", "repeats of events that are listed"},
    [LOG_CHANGES] = {"supervisor", "changes that granted nothing new"},
};

static enum log_section section_of(const struct log_entry *entry) {
    static const char *const observations[] = {"access", "absent", "failure", "held", NULL};
    if (!text_equal(entry->type, "denial"))
        return words_find(observations, entry->type) >= 0 ? LOG_OBSERVATIONS : LOG_UNLIMITED;
    if (text_equal(entry->source, "proxy")) return LOG_PROXY_DECISIONS;
    if (text_equal(entry->source, "guard")) return LOG_GUARD_DECISIONS;
    return text_equal(entry->source, "shim") ? LOG_SHIM_DENIALS : LOG_OTHER_DECISIONS;
}

static void set_if_present(struct json_object *record, const char *key, const char *text) {
    if (text) json_set(record, key, json_new_text(text));
}

static struct json_object *new_event(const struct event_log *log, const struct log_entry *entry) {
    const char *const free_texts[][2] = {{"target", entry->target},
                                         {"detail", entry->detail},
                                         {"rule", entry->rule},
                                         {"grant", entry->grant},
                                         {"flag", entry->flag}};
    struct json_object *event = json_object_new_object();
    struct timespec now = {0};
    bool withheld = false;
    clock_gettime(CLOCK_REALTIME, &now);
    json_set(event, "type", json_new_text(entry->type));
    json_set(event, "ts_ms", json_object_new_int64(now.tv_sec * 1000 + now.tv_nsec / 1000000));
    json_set(event, "source", json_new_text(entry->source));
    set_if_present(event, "domain", domain_tokens[entry->domain]);
    set_if_present(event, "action", entry->action);
    set_if_present(event, "cause", entry->cause);
    set_if_present(event, "key", entry->key);
    for (size_t i = 0; i < COUNT(free_texts); i++) {
        bool secret = free_texts[i][1] && redactor_matches(log->redactor, free_texts[i][1]);
        if (!secret) set_if_present(event, free_texts[i][0], free_texts[i][1]);
        withheld |= secret;
    }
    if (entry->count || text_equal(entry->type, "usage"))
        json_set(event, "count", json_object_new_uint64(entry->count));
    if (withheld) json_set(event, "withheld", json_object_new_boolean(true));
    json_set(event, "run_id", json_new_text(log->run_id));
    json_set(event, "seq", json_object_new_uint64(log->events + 1));
    return event;
}

/* Frees `record`, and returns the line's length. */
static size_t add_line(struct event_log *log, struct json_object *record) {
    ARENA_USE(NULL);
    size_t before = log->text.length;
    json_write(&log->text, record, JSON_COMPACT);
    buffer_add(&log->text, "\n", 1);
    json_object_put(record);
    return log->text.length - before;
}

/* Frees `event`, and returns its seq. */
static uint64_t add_event(struct event_log *log, struct json_object *event, enum log_section section) {
    size_t length = add_line(log, event);
    if (section != LOG_UNLIMITED) log->used[section] += length;
    return ++log->events;
}

void event_log_init(struct event_log *log, const char *run_id, const struct redactor *redactor) {
    struct json_object *header = json_object_new_object();
    *log = (struct event_log){run_id, redactor, .indices = json_keep(json_object_new_object())};
    json_set(header, "schema", json_new_text(EVENTS_SCHEMA));
    json_set(header, "run_id", json_new_text(run_id));
    add_line(log, header);
}

void event_log_add(struct event_log *log, const log_entries *entries) {
    EACH (entry, entries) add_event(log, new_event(log, entry), LOG_UNLIMITED);
}

void event_log_add_bounded(struct event_log *log, const struct log_entry *entry) {
    if (log->used[LOG_CHANGES] < SECTION_ROOM)
        add_event(log, new_event(log, entry), LOG_CHANGES);
    else
        log->lost[LOG_CHANGES]++;
}

static void add_first(struct event_log *log, const struct log_entry *entry, const char *key) {
    enum log_section section = section_of(entry);
    bool fits = section == LOG_UNLIMITED || log->used[section] < SECTION_ROOM;
    uint64_t seq = fits ? add_event(log, new_event(log, entry), section) : 0;
    if (!fits) log->lost[section]++;
    json_set(log->indices, key, json_object_new_uint64(log->known.count));
    ARENA_USE(NULL);
    PUSH(&log->known, (struct known_entry){seq, entry->count});
}

/* Its count is what has been added, so a sum over the lines is right too. */
static void add_repeat(struct event_log *log, struct known_entry *known, struct log_entry entry, bool last) {
    enum log_section section = section_of(&entry) == LOG_UNLIMITED ? LOG_UNLIMITED : LOG_REPEATS;
    bool fits =
        section == LOG_UNLIMITED || log->used[section] < (last ? SECTION_ROOM : ROOM_FOR_EARLY_REPEATS);
    if (!known->seq || entry.count <= known->count || (!last && (!fits || entry.count / 2 < known->count)))
        return;
    entry.count -= known->count;
    known->count += entry.count;
    if (!fits) {
        log->lost[LOG_REPEATS] += entry.count;
        return;
    }
    struct json_object *event = new_event(log, &entry);
    json_set(event, "repeats", json_object_new_uint64(known->seq));
    add_event(log, event, section);
}

static void update(struct event_log *log, const struct log_entry *entry, bool last) {
    ARENA_SCOPE;
    const char *key = log_entry_key(entry);
    struct json_object *index = json_object_object_get(log->indices, key);
    if (index)
        add_repeat(log, &log->known.items[json_object_get_uint64(index)], *entry, last);
    else
        add_first(log, entry, key);
}

void event_log_update(struct event_log *log, const log_entries *entries, bool last) {
    EACH (entry, entries) update(log, entry, last);
    for (enum log_section section = 0; section < LOG_SECTION_COUNT; section++)
        if (log->lost[section])
            update(log,
                   &(struct log_entry){"lost", sections[section].source, DOMAIN_COUNT,
                                       .detail = sections[section].what, .count = log->lost[section]},
                   last);
}
