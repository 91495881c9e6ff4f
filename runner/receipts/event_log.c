/* The event log: a header, and then one JSON object on each line. */
#include "base/format/json_write.h"
#include "runner/receipts/builder.h"

/* Frees `record`. */
static void add_line(struct buffer *log, struct json_object *record) {
    json_write(log, record, JSON_COMPACT);
    buffer_add(log, "\n", 1);
    json_object_put(record);
}

static void set_if_present(struct json_object *record, const char *key, const char *text) {
    if (text) json_set(record, key, json_new_text(text));
}

static struct json_object *new_header(const char *run_id) {
    struct json_object *header = json_object_new_object();
    json_set(header, "schema", json_new_text(EVENTS_SCHEMA));
    json_set(header, "run_id", json_new_text(run_id));
    return header;
}

static struct json_object *new_event(const struct log_entry *entry, const struct redactor *redactor) {
    const char *const free_texts[][2] = {{"target", entry->target},
                                         {"detail", entry->detail},
                                         {"rule", entry->rule},
                                         {"grant", entry->grant},
                                         {"flag", entry->flag}};
    struct json_object *event = json_object_new_object();
    bool withheld = false;
    json_set(event, "type", json_new_text(entry->type));
    json_set(event, "source", json_new_text(entry->source));
    set_if_present(event, "domain", domain_tokens[entry->domain]);
    set_if_present(event, "action", entry->action);
    set_if_present(event, "cause", entry->cause);
    set_if_present(event, "key", entry->key);
    for (size_t i = 0; i < COUNT(free_texts); i++) {
        bool secret = free_texts[i][1] && redactor_matches(redactor, free_texts[i][1]);
        if (!secret) set_if_present(event, free_texts[i][0], free_texts[i][1]);
        withheld |= secret;
    }
    if (entry->count || text_equal(entry->type, "usage"))
        json_set(event, "count", json_object_new_uint64(entry->count));
    if (withheld) json_set(event, "withheld", json_object_new_boolean(true));
    return event;
}

void build_event_log(struct receipt_builder *run, const log_entries *more) {
    if (!run->log.length) add_line(&run->log, new_header(run->report->spec->invocation.identity.session_id));
    EACH (entry, more) add_line(&run->log, new_event(entry, &run->redactor));
}
