/* aasm receipt list | inspect | verify | summary | prune */
#include "base/format/json_write.h"
#include "runner/attestation/envelope.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/help.h"
#include "runner/cli/jq.h"
#include "runner/cli/options.h"
#include "runner/context.h"
#include "runner/learn/record.h"
#include "runner/log.h"
#include "runner/receipts/chosen_run.h"
#include "runner/receipts/inspect.h"
#include "runner/receipts/latest.h"
#include "runner/receipts/rules.h"
#include "runner/receipts/store.h"
#include "runner/receipts/summary.h"
#include "runner/report/overview.h"
#include "runner/state.h"

enum { DEFAULT_LIMIT = 20, MAX_SEARCHED = 1000 };

static const char usage[] = "Shows and checks receipts, which record what each run enforced.\n"
                            "\n"
                            "Usage: aasm receipt COMMAND [OPTIONS]\n"
                            "  list\tlist the latest runs, newest first\n"
                            "  inspect [RUN_ID]\tshow what a run enforced; by default, the latest here\n"
                            "  verify [RUN_ID|PATH]\tcheck that a receipt is whole; exit 1 on a fault\n"
                            "  summary [DIR]\tverify and count all beneath DIR; exit 1 on a fault\n"
                            "  prune\tremove old receipts and their event logs\n";

static int fail_with(const char *text, int status) {
    log_line("error: %s", text);
    return status;
}

static struct json_object *list_entry(const struct host_env *host_env, const struct stored *run,
                                      struct buffer *text) {
    ARENA_SCOPE;
    struct json_object *entry = json_object_new_object();
    struct verification verification;
    struct error err;
    const char *path = store_path(host_env, run, RECEIPT_SUFFIX);
    bool readable = verify_receipt(path, false, &verification, &err),
         intact = readable && verification_passes(&verification);
    const char *posture = intact ? verification_posture(&verification) : "damaged";
    json_set(entry, "run_id", json_new_text(run->run_id));
    json_set(entry, "recorded_at_unix_secs", json_object_new_int64(run->recorded));
    json_set(entry, "path", json_new_text(path));
    json_set(entry, "posture", json_new_text(posture));
    json_set(entry, "progress", json_new_text(intact ? verification_progress(&verification) : NULL));
    json_set(entry, "program",
             json_new_text(intact ? verification_text(&verification, "spec.program") : NULL));
    json_set(entry, "exit_code",
             intact ? json_object_get(json_at(verification.receipt, "body.execution.exit_code")) : NULL);
    const char *row = text_format(
        "%-36s  %s  %-8s  %s\n", text_printable(run->run_id), verification_time(run->recorded), posture,
        intact ? text_format("%s %s", verification_text(&verification, "spec.program"),
                             verification_outcome(&verification))
               : "aasm receipt verify says how");
    ARENA_USE(callers_arena);
    buffer_printf(text, "%s", row);
    return entry;
}

static bool ran_in(const struct host_env *here, const struct stored *run) {
    ARENA_SCOPE;
    struct verification verification;
    struct error err;
    if (!verify_receipt(store_path(here, run, RECEIPT_SUFFIX), true, &verification, &err)) return false;
    const char *project = chosen_run_project(&verification);
    return project && text_equal(project, state_project(here));
}

static bool list_here(struct host_env here, size_t most, stored_runs *out, struct error *err) {
    stored_runs all = {0};
    if (!context_settle_workdir(&here, NULL, err) || !store_list(&here, "", MAX_SEARCHED, &all, err))
        return false;
    const strings known = latest_known_runs(&here);
    EACH (run, &all)
        if (out->count < most && (strings_contain(&known, run->run_id) || ran_in(&here, run)))
            PUSH(out, *run);
    return true;
}

static int list(const struct options *options, const char *unused) {
    stored_runs runs = {0};
    struct buffer text = {0};
    struct error err;
    size_t limit = options->limit.given ? (size_t)options->limit.value : DEFAULT_LIMIT;
    (void)unused;
    if (!(options->here ? list_here(options->host_env, limit + 1, &runs, &err)
                        : store_list(&options->host_env, "", limit + 1, &runs, &err)))
        return fail_with(err.text, STATUS_INVALID);
    struct json_object *all = json_object_new_array();
    if (runs.count) buffer_printf(&text, "%-36s  %-20s  %-8s  %s\n", "RUN", "ENDED", "POSTURE", "PROGRAM");
    for (size_t i = 0; i < runs.count && i < limit; i++)
        json_append(all, list_entry(&options->host_env, &runs.items[i], &text));
    if (runs.count > limit && !options->limit.given)
        log_line("these are the latest %zu; --limit N shows more", limit);
    if (!runs.count)
        buffer_printf(&text, "There are no receipts%s.\n", options->here ? " of this project" : "");
    return jq_print(options, json_finish(all), buffer_text(&text));
}

static bool open_receipt(const struct options *options, const char *word, bool may_fall_back,
                         struct verification *out, struct error *err) {
    const char *path = options->path ? options->path : word;
    struct stat status;
    bool is_path = path && (options->path || strpbrk(path, "/.") || stat(path, &status) == 0);
    return is_path ? verify_receipt(path, true, out, err)
                   : chosen_run_open(&options->host_env, word, may_fall_back, out, err);
}

static void set_verification(struct json_object *into, const struct verification *verification,
                             bool trustworthy) {
    json_set(into, "seal", json_new_text(verification->seal));
    json_set(into, "seal_detail", json_new_text(verification->seal_detail));
    json_set(into, "defects", json_new_texts(&verification->defects));
    json_set(into, "event_log", json_new_text(verification->log_state));
    json_set(into, "event_log_detail", json_new_text(verification->log_detail));
    json_set(into, "progress", json_new_text(verification_progress(verification)));
    json_set(into, "trustworthy", json_object_new_boolean(trustworthy));
}

/* The receipt, with the result of its verification and its events beside the body. */
static struct json_object *whole_record(const struct verification *verification, struct json_object *events,
                                        bool trustworthy) {
    static const char *const parts[] = {"schema", "seal", "body"};
    struct json_object *record = json_object_new_object();
    for (size_t i = 0; i < COUNT(parts); i++)
        json_set(record, parts[i], json_object_get(json_at(verification->receipt, parts[i])));
    json_set(record, "posture", json_new_text(verification_posture(verification)));
    set_verification(json_set(record, "verification", json_object_new_object()), verification, trustworthy);
    json_set(record, "events", json_object_get(events));
    return record;
}

static int inspect(const struct options *options, const char *word) {
    struct json_object *events = NULL;
    struct verification verification;
    struct error err;
    if (!open_receipt(options, word, true, &verification, &err)) return fail_with(err.text, STATUS_INVALID);
    if (!text_equal(verification.seal, "holds"))
        return fail_with(text_format("its seal does not hold, so nothing in it can be believed: %s",
                                     verification.seal_detail),
                         STATUS_INVALID);
    if (!tagged_is(verification.receipt, "schema", RECEIPT_SCHEMA))
        return fail_with("it is not " RECEIPT_SCHEMA "; read it with a newer aasm", STATUS_INVALID);
    if (verification.log.length && !(events = verification_events(&verification, &err)))
        return fail_with(err.text, STATUS_INVALID);
    const struct screen screen = screen_for(STDOUT_FILENO);
    bool trustworthy = verification_passes(&verification) && verification_saw_the_end(&verification);
    return jq_print(options, json_finish(whole_record(&verification, events, trustworthy)),
                    screen.is_terminal
                        ? overview_of_receipt(screen, &verification, events, &options->host_env)
                        : inspect_text(&verification, events));
}

/* Every result has to be true, and there has to be one: a filter that selects nothing has shown nothing. */
static bool check_requirements(const struct options *options, const struct verification *verification,
                               struct json_object *verdict, struct buffer *text, bool *all_hold,
                               struct error *err) {
    struct json_object *events = verification->log.length ? verification_events(verification, err) : NULL,
                       *whole = whole_record(verification, events, *all_hold),
                       *results = json_at(verdict, "requirements");
    json_set(whole, "attestation", json_object_get(json_at(verdict, "attestation")));
    const char *record = json_finish(whole), *answer = NULL;
    EACH (filter, &options->requirements) {
        if (!jq_evaluate("", *filter, &answer, err)) return error_wrap(err, "--require");
        bool ran = jq_evaluate(record, text_format("[(%s\n)] | length > 0 and all(. == true)", *filter),
                               &answer, err);
        bool holds = ran && text_equal(answer, "true\n");
        struct json_object *result = json_append(results, json_object_new_object());
        json_set(result, "filter", json_new_text(*filter));
        json_set(result, "holds", json_object_new_boolean(holds));
        buffer_printf(text, "requirement: %s: %s%s\n", holds ? "holds" : "fails", text_printable(*filter),
                      ran ? "" : text_format(" (%s)", text_printable(err->text)));
        *all_hold &= holds;
    }
    return true;
}

/* The statement is shown only if its signature holds. */
static bool check_signature(const struct signing_key *key, const struct verification *verification,
                            struct json_object *verdict, struct buffer *text) {
    const struct attested_file subjects[SUBJECT_FILES] = {
        {"receipt", {verification->text.data, verification->text.length}},
        {"event log", {buffer_text(&verification->log), verification->log.length}}};
    struct error err;
    struct json_object *statement =
        key ? envelope_verify(key, text_format("%s" ATTESTATION_SUFFIX, verification->stem), subjects, &err)
            : NULL;
    json_set(verdict, "signature", json_new_text(statement ? "holds" : key ? "fails" : "unchecked"));
    json_set(verdict, "signature_detail", json_new_text(key && !statement ? err.text : NULL));
    json_set(verdict, "attestation", json_object_get(statement));
    if (statement) buffer_printf(text, "signature: holds (key %s)\n", key->id);
    if (key && !statement) buffer_printf(text, "signature: fails (%s)\n", text_printable(err.text));
    return statement || !key;
}

static bool check_progress(const struct options *options, const struct verification *verification,
                           struct buffer *text) {
    if (verification_saw_the_end(verification)) return true;
    buffer_printf(text, "the run %s%s\n",
                  verification->is_running
                      ? "has not finished: it is still running"
                      : "did not finish: it was killed or cut off, and its end was not observed",
                  options->allow_unfinished ? "" : "; --allow-unfinished accepts that");
    return options->allow_unfinished;
}

static int verify(const struct options *options, const char *word) {
    struct json_object *json = json_object_new_object();
    struct buffer text = {0};
    struct verification verification;
    struct error err;
    const struct signing_key *key = options->key ? signature_load_key(options->key, false, &err) : NULL;
    if (options->key && !key) error_wrap(&err, text_format("--key %s", signature_key_name(options->key)));
    if ((options->key && !key) || !open_receipt(options, word, false, &verification, &err)) {
        json_set(json, "error", json_new_text(err.text));
        json_set(json, "trustworthy", json_object_new_boolean(false));
        json_set(json, "passed", json_object_new_boolean(false));
        jq_print(options, json_finish(json), "");
        return fail_with(err.text, STATUS_INVALID);
    }
    buffer_printf(&text, "%s", inspect_verdicts(&verification));
    bool is_signed = check_signature(key, &verification, json, &text),
         passes =
             check_progress(options, &verification, &text) && is_signed && verification_passes(&verification);
    set_verification(json, &verification, passes);
    buffer_printf(&text, "trustworthy: %s\n",
                  !passes ? "false"
                  : key   ? "true (signed by this key, and within its evidence)"
                          : "true (unchanged, and within its evidence; the seal is a digest, and does not "
                            "show who wrote it)");
    json_set(json, "requirements", json_object_new_array());
    if (options->requirements.count &&
        !check_requirements(options, &verification, json, &text, &passes, &err)) {
        json_object_put(json);
        return fail_with(err.text, STATUS_USAGE);
    }
    json_set(json, "passed", json_object_new_boolean(passes));
    int status = jq_print(options, json_finish(json), buffer_text(&text));
    return status || passes ? status : STATUS_INVALID;
}

static int summarise(const struct options *options, const char *word) {
    struct receipt_summary summary = {.allows_unfinished = options->allow_unfinished};
    struct error err;
    const char *directory = word ? word : store_directory(&options->host_env);
    if (!directory)
        return fail_with("there is no state directory; name a directory of receipts", STATUS_USAGE);
    if (options->key && !(summary.key = signature_load_key(options->key, false, &err)))
        return fail_with(text_format("--key %s: %s", signature_key_name(options->key), err.text),
                         STATUS_INVALID);
    if (!receipt_summary_read(&summary, directory, &err)) return fail_with(err.text, STATUS_INVALID);
    struct json_object *json =
        receipt_summary_json(&summary, options->limit.given ? (size_t)options->limit.value : DEFAULT_LIMIT);
    const char *text = receipt_summary_text(json);
    int status = jq_print(options, json_finish(json), text);
    if (!summary.receipts)
        log_line("error: no receipt was read beneath %s; their names end in " RECEIPT_SUFFIX, directory);
    return status || receipt_summary_passes(&summary) ? status : STATUS_INVALID;
}

static bool is_kept(const struct options *options, const struct stored *run, size_t newer_ones) {
    return newer_ones < options->keep.value ||
           (options->older_than.given && time(NULL) - run->recorded < (time_t)options->older_than.value) ||
           store_is_running(store_path(&options->host_env, run, EVENT_LOG_SUFFIX));
}

static int prune(const struct options *options, const char *unused) {
    stored_runs runs = {0};
    struct error err;
    size_t removed = 0;
    time_t oldest = time(NULL);
    (void)unused;
    if (!options->older_than.given && !options->keep.given)
        return fail_with("say what to remove, with --older-than TIME or --keep N", STATUS_USAGE);
    if (!store_list(&options->host_env, "", SIZE_MAX, &runs, &err))
        return fail_with(err.text, STATUS_INVALID);
    for (size_t i = 0; i < runs.count; i++) {
        ARENA_SCOPE;
        if (is_kept(options, &runs.items[i], i)) {
            oldest = runs.items[i].recorded;
            continue;
        }
        if (!learned_remove(&options->host_env, &runs.items[i], &err) ||
            !store_remove(&options->host_env, &runs.items[i], &err))
            return fail_with(err.text, STATUS_INVALID);
        removed++;
    }
    store_sweep(&options->host_env);
    latest_sweep(&options->host_env, oldest);
    struct json_object *json = json_object_new_object();
    json_set(json, "removed", json_object_new_int64((int64_t)removed));
    json_set(json, "kept", json_object_new_int64((int64_t)(runs.count - removed)));
    return jq_print(options, json_finish(json),
                    text_format("Removed %zu, and kept %zu.\n", removed, runs.count - removed));
}

int command_receipt(char **arguments) {
    static const char *const verbs[] = {"list", "inspect", "verify", "summary", "prune", NULL};
    static const struct {
        int (*run)(const struct options *options, const char *word);
        unsigned audience;
        size_t most_words;
    } actions[] = {{list, FOR_LIST, 0},
                   {inspect, FOR_INSPECT, 1},
                   {verify, FOR_VERIFY, 1},
                   {summarise, FOR_SUMMARY, 1},
                   {prune, FOR_PRUNE, 0}};
    struct options options = options_defaults();
    strings words = {0};
    int verb = *arguments ? words_find(verbs, *arguments) : -1;
    unsigned audience = FOR_DATA | (verb < 0 ? 0 : actions[verb].audience);
    if (!options_parse_among_words(&options, audience, arguments + (verb >= 0), &words)) return STATUS_USAGE;
    if (options.help)
        return help_print(usage, audience, verb < 0 ? "Each of these commands takes --help.\n" : "");
    if (verb < 0) return help_unknown_command("aasm receipt", words.count ? words.items[0] : NULL, verbs);
    if (words.count > (options.path ? 0 : actions[verb].most_words))
        return fail_with(text_format("aasm receipt %s does not take %s; --help shows its form", verbs[verb],
                                     words.items[words.count - 1]),
                         STATUS_USAGE);
    return actions[verb].run(&options, words.count ? words.items[0] : NULL);
}
