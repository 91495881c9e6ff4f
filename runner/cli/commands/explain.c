/* aasm explain: what a run was denied, by cause, and what would allow it. */
#include "base/format/json_write.h"
#include "base/screen.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/help.h"
#include "runner/cli/jq.h"
#include "runner/cli/options.h"
#include "runner/explain/log_entries.h"
#include "runner/explain/policy_keys.h"
#include "runner/log.h"
#include "runner/receipts/chosen_run.h"
#include "runner/report/markdown.h"

enum { SHOWN_PER_GROUP = 20, SHOWN_ABSENT = 8 };

static const char usage[] =
    "Lists what a run was denied, and what would allow it.\n"
    "\n"
    "Usage: aasm explain [RUN_ID] [OPTIONS]\n"
    "\n"
    "With no RUN_ID, aasm takes this project's latest run. The start of an id will do.\n";

static const struct group {
    const char *name, *heading;
    const char *types, *causes; /* words; no causes means any other */
    bool with_detail;
} groups[] = {
    {"ceilings", "Ceilings", "ceiling", NULL, true},
    {"not_granted", "Not granted", "denial", "not_granted egress_allowlist ssrf_blocked_address", true},
    {"requests", "Requests that no rule allows", "denial", "http_rule git_fetch_rule git_push_rule", true},
    {"credential_stores",
     "Credential stores. Warning: these are hidden so that a job cannot take your keys, and granting one "
     "hands them over",
     "denial", "credential_store", false},
    {"protected", "Protected by a profile", "denial", "protected", true},
    {"by_rule", "Denied by a rule, which no flag gets past", "denial",
     "denied_by_rule deletion_denied egress_denylist", true},
    {"system_calls", "System calls", "denial", "system_call", true},
    {"other", "Refused for another cause", "denial", NULL, true},
    {"held", "Protected paths to review", "held", NULL, true},
    {"failures", "Allowed, but failed", "failure", NULL, true},
    {"shortfalls", "Weaker than planned", "shortfall", NULL, true},
    {"absent", "Not hidden: these do not exist on the host either", "absent", NULL, false},
    {"not_observed", "Not observed. A missing event does not prove that nothing was tried", "unseen lost",
     NULL, true},
};

static bool among(const char *words, const char *word) {
    return word && strstr(text_format(" %s ", words), text_format(" %s ", word));
}

/* A protection that no flag lifts is a rule like any other. */
static const struct group *group_of(struct json_object *event) {
    const char *cause = json_text_at(event, "cause");
    if (json_is(event, "cause", "protected") && !json_at(event, "flag")) cause = "denied_by_rule";
    for (const struct group *group = groups; group < groups + COUNT(groups); group++)
        if (among(group->types, json_text_at(event, "type")) &&
            (!group->causes || among(group->causes, cause)))
            return group;
    return NULL;
}

static const char *line_for(const struct group *group, struct json_object *event) {
    const char *detail = json_text_at(event, "detail"), *rule = json_text_at(event, "rule"),
               *target = json_text_at(event, "target");
    uintmax_t count = json_object_get_uint64(json_at(event, "count"));
    if (json_at(event, "withheld")) return "(withheld, since it looks like a credential)";
    if (json_is(event, "type", "lost"))
        return text_format("%ju %s, for which there was no room or time", count, detail ? detail : "events");
    const char *line = detail ? detail : "";
    if (json_at(event, "action") && !json_is(event, "source", "proxy") && target) {
        const char *subject =
            log_entry_subject(&(struct log_entry){.action = json_text_at(event, "action"), .target = target});
        line = text_format("%s%s%s%s", subject, count > 1 ? text_format(" (%ju times)", count) : "",
                           group->with_detail ? ": " : "", group->with_detail ? line : "");
    }
    if (json_is(event, "type", "held") && target) line = text_format("%s: %s", target, line);
    return rule ? text_format("%s; see %s", line, rule) : line;
}

static const struct markup {
    const char *heading, *left_out, *event, *flag; /* each has one %s */
    const char *(*quote)(const char *text);
} plain = {"\n%s:\n", "  %s earlier ones, which --json lists\n", "  %s\n", "      %s\n", text_printable},
  markdown = {"\n**%s**\n\n", "- %s earlier ones, which the event log lists\n", "- %s\n",
              "  - to allow it: %s\n", markdown_code};

static void add_styled(struct buffer *out, const char *form, const char *text) {
    const char *gap = strstr(form, "%s");
    buffer_printf(out, "%.*s%s%s", (int)(gap - form), form, text, gap + strlen("%s"));
}

static const char *cure_for(struct json_object *event) {
    const char *flag = json_text_at(event, "flag"), *key = json_text_at(event, "key"),
               *grant = json_text_at(event, "grant");
    return !flag && key && grant ? policy_keys_advice(key, grant) : flag;
}

static void add_group(struct buffer *out, const struct markup *style, const struct group *group,
                      struct json_object *members) {
    size_t count = json_count(members),
           shown = text_equal(group->name, "absent") ? SHOWN_ABSENT : SHOWN_PER_GROUP;
    if (count) add_styled(out, style->heading, group->heading);
    /* The latest events are the likeliest to be why the program failed. */
    if (count > shown) add_styled(out, style->left_out, text_format("%zu", count - shown));
    EACH_JSON (event, members) {
        const char *flag = cure_for(event);
        if (event_index + shown < count) continue;
        add_styled(out, style->event, style->quote(line_for(group, event)));
        if (flag) add_styled(out, style->flag, style->quote(flag));
    }
}

/* The keys are in an order in which those that share a parent follow each other. */
static const char *policy_lines(struct json_object *denials) {
    static const struct {
        enum list_id id;
        const char *parent, *opening, *indent;
    } sections[] = {{LIST_READ, "filesystem", "read:\n    allow:", "      "},
                    {LIST_WRITE, "filesystem", "write:\n    allow:", "      "},
                    {LIST_HOSTS, "network", "allowlist:", "    "},
                    {LIST_HOST_PORTS, "network", "host_ports:", "    "},
                    {LIST_SOCKETS, "ipc", "unix_sockets:", "    "}};
    struct buffer out = {0};
    const char *parent = "";
    for (size_t i = 0; i < COUNT(sections); i++) {
        strings grants = {0};
        EACH_JSON (event, denials)
            if (json_is(event, "key", list_info[sections[i].id].key) && json_text_at(event, "grant") &&
                event_index + SHOWN_PER_GROUP >= json_count(denials))
                PUSH(&grants, text_printable(json_text_at(event, "grant")));
        strings_sort_unique(&grants);
        if (!grants.count) continue;
        if (!text_equal(parent, sections[i].parent))
            buffer_printf(&out, "%s:\n", parent = sections[i].parent);
        buffer_printf(&out, "  %s\n", sections[i].opening);
        EACH (grant, &grants) buffer_printf(&out, "%s- %s\n", sections[i].indent, text_quoted(*grant, "''"));
    }
    return buffer_text(&out);
}

/* What no run observes, and what the host lacks too, say nothing of this run. */
static bool is_in_overview(struct json_object *event) {
    return !json_is(event, "type", "absent") &&
           (!json_is(event, "type", "unseen") || json_is(event, "cause", CAUSE_UNKNOWN_DECISIONS));
}

static void add_latest(struct screen *screen, const struct group *group, struct json_object *members,
                       size_t most) {
    VEC(struct json_object *) shown = {0};
    EACH_JSON (event, members)
        if (is_in_overview(event)) PUSH(&shown, event);
    if (!shown.count) return;
    screen_add(screen, STYLE_PLAIN, "");
    screen_add(
        screen, STYLE_BOLD,
        text_format("%s%s:", group->heading,
                    shown.count > most ? text_format(" (the last %zu of %zu)", most, shown.count) : ""));
    for (size_t i = shown.count > most ? shown.count - most : 0; i < shown.count; i++) {
        const char *cure = cure_for(shown.items[i]);
        screen_add_row(screen, STYLE_PLAIN, "-", 3, STYLE_PLAIN, line_for(group, shown.items[i]));
        if (cure) screen_add_unbroken(screen, 3, STYLE_CYAN, text_format("to allow it: %s", cure));
    }
}

static const char *overview(const struct verification *verification, struct json_object *grouped,
                            size_t denials) {
    const char *answer = text_format(
        "%s %s. %s", verification_text(verification, "spec.program"), verification_outcome(verification),
        denials ? text_format("aasm saw %zu denial%s.", denials, denials == 1 ? "" : "s")
                : "aasm saw no denial.");
    for (size_t most = SHOWN_ABSENT;; most--) {
        struct screen screen = screen_for(STDOUT_FILENO);
        screen_add(&screen, denials ? STYLE_YELLOW : STYLE_PLAIN, answer);
        screen_add(&screen, STYLE_PLAIN,
                   text_format("This is run %.8s. %s", verification_text(verification, "run_id"),
                               denials ? "Programs probe for files, so not every denial matters."
                                       : "Some denials, such as a static program's, go unseen."));
        for (const struct group *group = groups; group < groups + COUNT(groups); group++)
            add_latest(&screen, group, json_at(grouped, group->name), most);
        screen_add(&screen, STYLE_PLAIN, "");
        screen_add(&screen, STYLE_DIM, "For the rest, with lines for a policy, pipe this command to less.");
        if (most == 1 || screen.rows <= screen.room) return buffer_text(&screen.text);
    }
}

static int explain(const struct options *options, const struct verification *verification,
                   struct json_object *records) {
    struct json_object *json = json_object_new_object();
    struct buffer text = {0};
    size_t denials = 0;
    bool incomplete = false;
    json_set(json, "run_id", json_new_text(verification_text(verification, "run_id")));
    json_set(json, "outcome", json_new_text(verification_outcome(verification)));
    for (size_t i = 0; i < COUNT(groups); i++) json_set(json, groups[i].name, json_object_new_array());
    EACH_JSON (event, records) {
        const struct group *group = group_of(event);
        if (group) json_append(json_at(json, group->name), json_object_get(event));
        denials += json_is(event, "type", "denial");
        incomplete |= json_is(event, "cause", CAUSE_UNKNOWN_DECISIONS);
    }
    const char *lines = policy_lines(json_at(json, "not_granted"));
    json_set(json, "policy_lines", json_new_exact_text(lines));
    if (options->markdown)
        buffer_printf(&text, "%s\n", markdown_heading(verification));
    else
        buffer_printf(&text, "Run %s, which %s at %s: %s %s.\n", verification_text(verification, "run_id"),
                      verification_saw_the_end(verification) ? "ended" : "started",
                      verification_time(json_object_get_int64(
                          json_at(verification->receipt, "body.recorded_at_unix_secs"))),
                      verification_text(verification, "spec.program"), verification_outcome(verification));
    buffer_printf(&text, "%s\n",
                  denials      ? "Programs probe for files, so not every denial matters."
                  : incomplete ? "No denial was observed here, and those of the proxy are unknown."
                               : "No denial was observed.");
    for (const struct group *group = groups; group < groups + COUNT(groups); group++) {
        add_group(&text, options->markdown ? &markdown : &plain, group, json_at(json, group->name));
        if (options->markdown || !text_equal(group->name, "not_granted") || !*lines) continue;
        buffer_printf(&text,
                      "\n  Or, in a policy. The job chose these, so keep only what it should have:\n\n");
        strings each = text_split(lines, '\n');
        EACH (line, &each) buffer_printf(&text, "      %s\n", *line);
    }
    const char *shown = screen_for(STDOUT_FILENO).is_terminal && !options->markdown
                            ? overview(verification, json, denials)
                            : buffer_text(&text);
    return jq_print(options, json_finish(json), shown);
}

static struct json_object *open_events(const struct host_env *host_env, const char *id,
                                       struct verification *verification, struct error *err) {
    if (!chosen_run_open(host_env, id, true, verification, err)) return NULL;
    if (verification_passes(verification) && verification->log.length)
        return verification_events(verification, err);
    error_set(err, 0, "the records of that run are damaged or missing; \"aasm receipt verify %s\" says how",
              verification_text(verification, "run_id"));
    return NULL;
}

int command_explain(char **arguments) {
    struct options options = options_defaults();
    strings words = {0};
    struct verification verification;
    struct error err;
    if (!options_parse_among_words(&options, FOR_DATA | FOR_EXPLAIN, arguments, &words)) return STATUS_USAGE;
    if (options.help) return help_print(usage, FOR_DATA | FOR_EXPLAIN, "");
    if (options.markdown && options.output == OUTPUT_JSON) {
        log_line("error: --markdown and --json contradict each other; drop one");
        return STATUS_USAGE;
    }
    if (words.count > 1) {
        log_line("error: aasm explain takes one RUN_ID, but also got %s", words.items[1]);
        return STATUS_USAGE;
    }
    struct json_object *records =
        open_events(&options.host_env, words.count ? words.items[0] : NULL, &verification, &err);
    if (records) return explain(&options, &verification, records);
    log_line("error: %s", err.text);
    return STATUS_INVALID;
}
