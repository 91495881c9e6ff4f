/* aasm receipt list | inspect | verify | prune */
#include "runner/cli/commands/commands.h"
#include "runner/cli/jq.h"
#include "runner/cli/options.h"
#include "runner/log.h"
#include "runner/receipts/inspect.h"
#include "runner/receipts/rules.h"
#include "runner/receipts/store.h"

enum { DEFAULT_LIMIT = 20 };

static const char usage[] =
    "Usage: aasm receipt list [OPTIONS]               the latest runs, newest first\n"
    "       aasm receipt inspect [RUN_ID] [OPTIONS]   what one run enforced; the start of an id will do\n"
    "       aasm receipt verify [PATH] [OPTIONS]      check the seal, the rules and the event log; exits 1 "
    "on a fault\n"
    "       aasm receipt prune OPTIONS                remove old receipts and their event logs\n"
    "With no RUN_ID or PATH, the latest run is meant.\n";

static int complain(const char *text, int status) {
    say("error: %s", text);
    return status;
}

static struct json_object *list_entry(const struct site *site, const struct stored *run,
                                      struct buffer *text) {
    struct json_object *entry = json_object_new_object();
    struct audit audit;
    struct error err;
    const char *path = store_path(site, run, RECEIPT_SUFFIX);
    bool readable = audit_receipt(path, false, &audit, &err), sound = readable && audit_passes(&audit);
    const char *posture = sound ? audit_posture(&audit) : "damaged";
    json_set(entry, "run_id", json_text(run->run_id));
    json_set(entry, "recorded_at_unix_secs", json_object_new_int64(run->recorded));
    json_set(entry, "path", json_text(path));
    json_set(entry, "posture", json_text(posture));
    json_set(entry, "program", json_text(sound ? audit_text(&audit, "spec.program") : NULL));
    json_set(entry, "exit_code",
             sound ? json_object_get(document_at(audit.receipt, "body.execution.exit_code")) : NULL);
    buffer_printf(text, "%-36s  %s  %-8s  %s\n", text_printable(run->run_id), audit_time(run->recorded),
                  posture,
                  sound ? text_format("%s %s", audit_text(&audit, "spec.program"), audit_outcome(&audit))
                        : "aasm receipt verify says how");
    json_release_kept();
    return entry;
}

static int list(const struct options *options, const char *unused) {
    stored_runs runs = {0};
    struct buffer text = {0};
    struct error err;
    size_t limit = options->limit.given ? (size_t)options->limit.value : DEFAULT_LIMIT;
    (void)unused;
    if (!store_list(&options->site, "", limit + 1, &runs, &err)) return complain(err.text, STATUS_INVALID);
    struct json_object *all = json_object_new_array();
    if (runs.count) buffer_printf(&text, "%-36s  %-20s  %-8s  %s\n", "RUN", "ENDED", "POSTURE", "PROGRAM");
    for (size_t i = 0; i < runs.count && i < limit; i++)
        json_append(all, list_entry(&options->site, &runs.items[i], &text));
    if (runs.count > limit && !options->limit.given)
        say("these are the latest %zu; --limit N shows more", limit);
    return query_print(options, json_finish(all),
                       runs.count ? buffer_text(&text) : "There are no receipts.\n");
}

static bool open_receipt(const struct options *options, const char *word, struct audit *out,
                         struct error *err) {
    struct stored run;
    const char *path = options->path ? options->path : word;
    struct stat status;
    bool is_path = path && (options->path || strpbrk(path, "/.") || stat(path, &status) == 0);
    if (!is_path && !store_find(&options->site, word, &run, err)) return false;
    if (!is_path) path = store_path(&options->site, &run, RECEIPT_SUFFIX);
    if (!is_path && stat(path, &status) == 0 && status.st_mode & 077) chmod(path, 0600);
    return audit_receipt(path, true, out, err);
}

static void set_verdicts(struct json_object *into, const struct audit *audit) {
    json_set(into, "seal", json_text(audit->seal));
    json_set(into, "seal_detail", json_text(audit->seal_detail));
    json_set(into, "defects", json_texts(&audit->defects));
    json_set(into, "event_log", json_text(audit->log_state));
    json_set(into, "event_log_detail", json_text(audit->log_detail));
    json_set(into, "trustworthy", json_object_new_boolean(audit_passes(audit)));
}

/* The receipt, with what was found of it and its events beside the body. */
static struct json_object *whole_record(const struct audit *audit, struct json_object *events) {
    static const char *const parts[] = {"schema", "seal", "body"};
    struct json_object *record = json_object_new_object();
    for (size_t i = 0; i < COUNT(parts); i++)
        json_set(record, parts[i], json_object_get(document_at(audit->receipt, parts[i])));
    json_set(record, "posture", json_text(audit_posture(audit)));
    set_verdicts(json_set(record, "verification", json_object_new_object()), audit);
    json_set(record, "events", json_object_get(events));
    return record;
}

static int inspect(const struct options *options, const char *word) {
    struct json_object *events = NULL;
    struct audit audit;
    struct error err;
    if (!open_receipt(options, word, &audit, &err)) return complain(err.text, STATUS_INVALID);
    if (!text_equal(audit.seal, "holds"))
        return complain(
            text_format("its seal does not hold, so nothing in it can be believed: %s", audit.seal_detail),
            STATUS_INVALID);
    if (!document_is(audit.receipt, "schema", RECEIPT_SCHEMA))
        return complain("it is not " RECEIPT_SCHEMA "; read it with a newer aasm", STATUS_INVALID);
    if (audit.log.length && !(events = audit_events(&audit, &err))) return complain(err.text, STATUS_INVALID);
    return query_print(options, json_finish(whole_record(&audit, events)), inspect_text(&audit, events));
}

/* Every result has to be true, and there has to be one: a filter that selects nothing has shown nothing. */
static bool check_requirements(const struct options *options, const struct audit *audit,
                               struct json_object *results, struct buffer *text, bool *all_hold,
                               struct error *err) {
    struct json_object *events = audit->log.length ? audit_events(audit, err) : NULL;
    const char *record = json_finish(whole_record(audit, events)), *answer = NULL;
    EACH (filter, &options->requirements) {
        if (!query_run("", *filter, &answer, err)) return false;
        bool ran =
            query_run(record, text_format("[(%s\n)] | length > 0 and all(. == true)", *filter), &answer, err);
        bool holds = ran && text_equal(answer, "true\n");
        struct json_object *result = json_append(results, json_object_new_object());
        json_set(result, "filter", json_text(*filter));
        json_set(result, "holds", json_object_new_boolean(holds));
        buffer_printf(text, "requirement: %s: %s%s\n", holds ? "holds" : "fails", text_printable(*filter),
                      ran ? "" : text_format(" (%s)", text_printable(err->text)));
        *all_hold &= holds;
    }
    return true;
}

static int verify(const struct options *options, const char *word) {
    struct json_object *json = json_object_new_object();
    struct buffer text = {0};
    struct audit audit;
    struct error err;
    if (!open_receipt(options, word, &audit, &err)) {
        json_set(json, "error", json_text(err.text));
        json_set(json, "trustworthy", json_object_new_boolean(false));
        query_print(options, json_finish(json), "");
        return complain(err.text, STATUS_INVALID);
    }
    bool passes = audit_passes(&audit);
    set_verdicts(json, &audit);
    buffer_printf(&text, "%strustworthy: %s\n", inspect_verdicts(&audit),
                  passes ? "true (unchanged, and within its evidence; the seal is a digest, and does not "
                           "show who wrote it)"
                         : "false");
    struct json_object *results = json_set(json, "requirements", json_object_new_array());
    if (options->requirements.count && !check_requirements(options, &audit, results, &text, &passes, &err)) {
        json_object_put(json);
        return complain(text_format("--require%s", err.text + strlen("--jq")), STATUS_USAGE);
    }
    json_set(json, "passed", json_object_new_boolean(passes));
    int status = query_print(options, json_finish(json), buffer_text(&text));
    return status || passes ? status : STATUS_INVALID;
}

static int prune(const struct options *options, const char *unused) {
    stored_runs runs = {0};
    struct error err;
    size_t removed = 0;
    (void)unused;
    if (!options->older_than.given && !options->keep.given)
        return complain("say what to remove, with --older-than TIME or --keep N", STATUS_USAGE);
    if (!store_list(&options->site, "", SIZE_MAX, &runs, &err)) return complain(err.text, STATUS_INVALID);
    for (size_t i = (size_t)options->keep.value; i < runs.count; i++) {
        if (options->older_than.given &&
            time(NULL) - runs.items[i].recorded < (time_t)options->older_than.value)
            continue;
        if (!store_remove(&options->site, &runs.items[i], &err)) return complain(err.text, STATUS_INVALID);
        removed++;
    }
    store_sweep(&options->site);
    struct json_object *json = json_object_new_object();
    json_set(json, "removed", json_object_new_int64((int64_t)removed));
    json_set(json, "kept", json_object_new_int64((int64_t)(runs.count - removed)));
    return query_print(options, json_finish(json),
                       text_format("Removed %zu, and kept %zu.\n", removed, runs.count - removed));
}

int command_receipt(char **arguments) {
    static const char *const verbs[] = {"list", "inspect", "verify", "prune", NULL};
    static const struct {
        int (*run)(const struct options *options, const char *word);
        unsigned audience;
        size_t most_words;
    } actions[] = {
        {list, FOR_LIST, 0}, {inspect, FOR_INSPECT, 1}, {verify, FOR_VERIFY, 1}, {prune, FOR_PRUNE, 0}};
    struct options options = options_defaults();
    strings words = {0};
    int verb = *arguments ? words_find(verbs, *arguments) : -1;
    unsigned audience =
        FOR_DATA | (verb < 0 ? FOR_LIST | FOR_INSPECT | FOR_VERIFY | FOR_PRUNE : actions[verb].audience);
    if (!options_parse_among_words(&options, audience, arguments + (verb >= 0), &words)) return STATUS_USAGE;
    if (options.help) return print_text(text_format("%s%s", usage, options_help(audience)));
    if (verb < 0)
        return complain("write aasm receipt list, inspect, verify or prune; --help describes them",
                        STATUS_USAGE);
    if (words.count > (options.path ? 0 : actions[verb].most_words))
        return complain(text_format("aasm receipt %s does not take %s; --help shows its form", verbs[verb],
                                    words.items[words.count - 1]),
                        STATUS_USAGE);
    return actions[verb].run(&options, words.count ? words.items[0] : NULL);
}
