#include "runner/receipts/builder.h"
#include "runner/receipts/canonical.h"

static void add_member(struct buffer *out, const char *key, const char *text) {
    if (!text) return;
    const char *printable = text_printable(text);
    buffer_add(out, ",", 1);
    canonical_add_string(out, key, strlen(key));
    buffer_add(out, ":", 1);
    canonical_add_string(out, printable, strlen(printable));
}

static void add_event(struct buffer *out, const struct log_entry *entry, const struct redactor *redactor) {
    const char *const free_texts[][2] = {{"target", entry->target},
                                         {"detail", entry->detail},
                                         {"rule", entry->rule},
                                         {"grant", entry->grant},
                                         {"flag", entry->flag}};
    bool withheld = false;
    buffer_printf(out, "{\"type\":\"%s\",\"source\":\"%s\"", entry->type, entry->source);
    add_member(out, "domain", domain_tokens[entry->domain]);
    add_member(out, "action", entry->action);
    add_member(out, "cause", entry->cause);
    add_member(out, "key", entry->key);
    for (size_t i = 0; i < COUNT(free_texts); i++) {
        bool secret = free_texts[i][1] && redactor_matches(redactor, free_texts[i][1]);
        if (!secret) add_member(out, free_texts[i][0], free_texts[i][1]);
        withheld |= secret;
    }
    if (entry->count || text_equal(entry->type, "usage"))
        buffer_printf(out, ",\"count\":%ju", (uintmax_t)entry->count);
    buffer_printf(out, "%s}\n", withheld ? ",\"withheld\":true" : "");
}

void build_event_log(struct receipt_builder *run, const log_entries *more) {
    if (!run->log.length)
        buffer_printf(&run->log, "{\"schema\":\"" EVENTS_SCHEMA "\",\"run_id\":\"%s\"}\n",
                      run->report->spec->invocation.identity.session_id);
    EACH (entry, more) add_event(&run->log, entry, &run->redactor);
}
