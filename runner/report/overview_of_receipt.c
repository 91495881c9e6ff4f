#include "runner/explain/log_entry.h"
#include "runner/report/overview.h"

/* The log joins them with ", ", which a path can hold too. Those of one control share a verb. */
static void add_selectors(strings *list, const char *joined) {
    const char *colon = strchr(joined, ':'),
               *separator = text_format(", %.*s", colon ? (int)(colon - joined + 1) : 0, joined);
    for (const char *next = NULL; (next = strstr(joined, separator)); joined = next + strlen(", "))
        PUSH(list, text_slice(joined, (size_t)(next - joined)));
    if (*joined) PUSH(list, joined);
}

static const char *text_of(struct json_object *event, const char *key) {
    const char *text = json_text_at(event, key);
    return text ? text : json_at(event, "withheld") ? "(withheld)" : "";
}

static void read_control(struct overview *overview, struct json_object *event, bool holds) {
    for (enum control id = 0; id < CONTROL_COUNT; id++) {
        struct overview_control *control = &overview->controls[id];
        if (!json_is(event, "target", control_info[id].name)) continue;
        if (control->state != OVERVIEW_FALLS_SHORT)
            control->state = holds ? OVERVIEW_HOLDS : OVERVIEW_FALLS_SHORT;
        if (holds) add_selectors(&control->selectors, text_of(event, "detail"));
    }
}

/* An exec has one event for its start, and one for its end. */
static void read_change(struct overview *overview, struct json_object *event) {
    const char *target = text_of(event, "target"),
               *change = text_trim(text_format("%s %s", text_of(event, "action"), target));
    strings *changes = &overview->changes;
    if (!changes->count || !text_equal(changes->items[changes->count - 1], change)) PUSH(changes, change);
    if (json_is(event, "action", "allow") && !strings_contain(&overview->allowed_later, target))
        PUSH(&overview->allowed_later, target);
}

static void read_variables(struct overview *overview, struct json_object *delegated) {
    strings brokered = {0};
    EACH (selector, &overview->controls[CONTROL_BROKERED].selectors) {
        const char *binding = text_after(*selector, "broker:");
        if (binding) PUSH(&brokered, text_slice(binding, strcspn(binding, "@")));
    }
    EACH_JSON (entry, delegated) {
        const char *name = json_text_at(entry, "value");
        if (!name || !strings_contain(&brokered, name))
            PUSH(&overview->variables, name ? name : "(withheld)");
    }
}

static void read_event(struct overview *overview, struct json_object *event) {
    const char *detail = text_of(event, "detail");
    bool falls_short = json_is(event, "type", "shortfall");
    if (falls_short || json_is(event, "type", "control")) read_control(overview, event, !falls_short);
    if (falls_short) PUSH(&overview->shortfalls, detail);
    if (json_is(event, "type", "change")) read_change(overview, event);
    if (json_is(event, "type", "descriptor")) PUSH(&overview->descriptors, text_of(event, "target"));
    overview->asks |= json_is(event, "type", "asks");
    if (json_is(event, "type", "lifted")) {
        strings *paths =
            json_is(event, "domain", domain_tokens[DOMAIN_READ]) ? &overview->stores : &overview->unprotected;
        PUSH(paths, text_of(event, "target"));
    }
    if (!json_is(event, "type", "limitation")) return;
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++)
        if (json_is(event, "domain", domain_tokens[domain]))
            notes_add(&overview->limitations, domain, "%s", detail);
}

static void add_events(struct screen *screen, struct json_object *body, struct json_object *events,
                       const struct host_env *host_env) {
    struct overview overview = {.home = host_env->real_home};
    size_t denials = 0;
    bool is_partial = false;
    EACH_JSON (event, events) {
        read_event(&overview, event);
        denials += json_is(event, "type", "denial");
        is_partial |= json_is(event, "cause", CAUSE_UNKNOWN_DECISIONS) || json_is(event, "type", "lost");
        if (json_is(event, "type", "ceiling")) screen_add(screen, STYLE_YELLOW, text_of(event, "detail"));
    }
    read_variables(&overview, json_at(body, "credentials.delegated"));
    screen_add(screen, STYLE_PLAIN, "");
    screen_add_row(
        screen, STYLE_BOLD, "Denied", OVERVIEW_COLUMN, STYLE_PLAIN,
        text_format("%s%s",
                    denials ? text_format("%zu, which aasm explain lists", denials) : "nothing that aasm saw",
                    is_partial ? "; the record is incomplete" : ""));
    overview_add(screen, &overview, 2);
}

static void add_verdict(struct screen *screen, const struct verification *verification) {
    const char *posture = verification_posture(verification),
               *outcome = text_format("%s %s", verification_text(verification, "spec.program"),
                                      verification_outcome(verification));
    if (!verification_passes(verification))
        screen_add(screen, STYLE_RED,
                   "Do not rely on this receipt: aasm receipt verify finds a fault in it.");
    else if (text_equal(posture, "no_boundary"))
        screen_add(screen, STYLE_RED, text_format("%s. It had no sandbox.", outcome));
    else if (!text_equal(posture, "ready"))
        screen_add(screen, STYLE_YELLOW, text_format("%s. Part of the policy was not enforced.", outcome));
    else if (!verification_saw_the_end(verification))
        screen_add(screen, STYLE_YELLOW, text_format("%s. The receipt covers only its start.", outcome));
    else
        screen_add(screen, STYLE_GREEN, text_format("%s. The whole policy was enforced.", outcome));
}

const char *overview_of_receipt(struct screen screen, const struct verification *verification,
                                struct json_object *events, const struct host_env *host_env) {
    struct json_object *body = json_at(verification->receipt, "body"),
                       *workspace = json_at(body, "workspace");
    add_verdict(&screen, verification);
    screen_add(
        &screen, STYLE_PLAIN,
        text_format("Run %.8s, started %s, under %s, on %s.", verification_text(verification, "run_id"),
                    verification_time(json_object_get_int64(json_at(body, "execution.started_at_unix_secs"))),
                    verification_text(verification, "policy.source"),
                    verification_text(verification, "backend.id")));
    if (workspace)
        screen_add(&screen, STYLE_PLAIN,
                   json_object_get_boolean(json_at(workspace, "committed"))
                       ? "Its transaction was applied."
                       : "Its transaction was not applied when it ended.");
    if (events)
        add_events(&screen, body, events, host_env);
    else
        screen_add(
            &screen, STYLE_YELLOW,
            text_format("Its grants and denials are unknown (event log: %s).", verification->log_state));
    screen_add(&screen, STYLE_PLAIN, "");
    screen_add(&screen, STYLE_DIM, "For the whole receipt, pipe this command to less, or add --json.");
    return buffer_text(&screen.text);
}
