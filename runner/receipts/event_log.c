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

static void add_event(struct buffer *out, const struct event *event, const struct screen *screen) {
    const char *const free_texts[][2] = {{"target", event->target},
                                         {"detail", event->detail},
                                         {"rule", event->rule},
                                         {"grant", event->grant},
                                         {"flag", event->flag}};
    bool withheld = false;
    buffer_printf(out, "{\"type\":\"%s\",\"source\":\"%s\"", event->type, event->source);
    add_member(out, "domain", domain_tokens[event->domain]);
    add_member(out, "action", event->action);
    add_member(out, "cause", event->cause);
    add_member(out, "key", event->key);
    for (size_t i = 0; i < COUNT(free_texts); i++) {
        bool secret = free_texts[i][1] && screen_matches(screen, free_texts[i][1]);
        if (!secret) add_member(out, free_texts[i][0], free_texts[i][1]);
        withheld |= secret;
    }
    if (event->count || text_equal(event->type, "usage"))
        buffer_printf(out, ",\"count\":%ju", (uintmax_t)event->count);
    buffer_printf(out, "%s}\n", withheld ? ",\"withheld\":true" : "");
}

void build_event_log(struct account_of_run *run, const events *more) {
    if (!run->log.length)
        buffer_printf(&run->log, "{\"schema\":\"" EVENTS_SCHEMA "\",\"run_id\":\"%s\"}\n",
                      run->report->spec->invocation.identity.session_id);
    EACH (event, more) add_event(&run->log, event, &run->screen);
}
