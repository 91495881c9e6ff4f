#include "runner/receipts/summary.h"

#include "base/path.h"
#include "runner/attestation/envelope.h"
#include "runner/explain/log_entry.h"
#include "runner/receipts/store.h"
#include "runner/receipts/verify.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <json-c/json.h>
#include <search.h>

/* Another machine may write the receipts. */
enum { CLOCK_SLACK_SECONDS = 300 };

static const char *const outcome_tokens[RUN_OUTCOME_COUNT + 1] = {
    [RUN_SUCCEEDED] = "succeeded", [RUN_FAILED] = "failed",   [RUN_TIMED_OUT] = "timed_out",
    [RUN_KILLED] = "killed",       [RUN_RUNNING] = "running", [RUN_UNOBSERVED] = "unobserved"};
static const char *const posture_tokens[SUMMARY_POSTURE_COUNT + 1] = {"ready", "degraded", "no_boundary"};

static void note_problem(struct receipt_summary *summary, const char *path, const char *problem) {
    if (summary->problem_count++ >= MAX_LISTED_PROBLEMS) return;
    struct json_object *entry = json_append(summary->problems, json_object_new_object());
    json_set(entry, "path", json_new_text(path));
    json_set(entry, "problem", json_new_text(problem));
}

static void note_unreadable(struct receipt_summary *summary, const char *path, const char *problem) {
    summary->unreadable++;
    note_problem(summary, path, problem);
}

/* NULL if it can be believed. A run is signed only when it ends. */
static const char *damage_of(const struct verification *run, const struct signing_key *key) {
    struct error err;
    if (!text_equal(run->seal, "holds")) return run->seal_detail;
    if (run->defects.count) return run->defects.items[0];
    if (!verification_passes(run)) return text_format("its event log: %s", run->log_detail);
    const struct attested_file subjects[SUBJECT_FILES] = {
        {"receipt", {run->text.data, run->text.length}},
        {"event log", {buffer_text(&run->log), run->log.length}}};
    if (key && verification_saw_the_end(run) &&
        !envelope_verify(key, text_format("%s" ATTESTATION_SUFFIX, run->stem), subjects, &err))
        return text_format("its signature: %s", err.text);
    return NULL;
}

static enum run_outcome outcome_of(const struct verification *run) {
    struct json_object *execution = json_at(run->receipt, "body.execution"),
                       *code = json_at(execution, "exit_code");
    if (!verification_saw_the_end(run)) return run->is_running ? RUN_RUNNING : RUN_UNOBSERVED;
    if (tagged_is(execution, "termination.kind", "wall_clock_ceiling_exceeded")) return RUN_TIMED_OUT;
    return !code ? RUN_KILLED : json_object_get_int(code) ? RUN_FAILED : RUN_SUCCEEDED;
}

static bool misses_denials(struct json_object *events) {
    EACH_JSON (event, events)
        if (json_is(event, "type", "lost") || json_is(event, "cause", CAUSE_UNKNOWN_DECISIONS)) return true;
    return false;
}

static void count_run(struct receipt_summary *summary, const char *path, const struct verification *run,
                      struct json_object *events) {
    time_t recorded = json_object_get_int64(json_at(run->receipt, "body.recorded_at_unix_secs"));
    int posture = words_find(posture_tokens, verification_posture(run));
    if (!summary->first || recorded < summary->first) summary->first = recorded;
    if (recorded > summary->last) summary->last = recorded;
    summary->outcomes[outcome_of(run)]++;
    if (posture >= 0) summary->postures[posture]++;
    summary->without_log += !events;
    summary->partly_counted += misses_denials(events);
    denial_counts_add(&summary->denials, events);
    if (!verification_saw_the_end(run) && !summary->allows_unfinished)
        note_problem(summary, path, "the run has not finished; --allow-unfinished accepts that");
}

enum finding { FOUND_NOTHING, FOUND_MAY_MOVE, FOUND_SETTLED };

static enum finding read_receipt(struct receipt_summary *summary, const char *path) {
    struct verification run;
    struct json_object *events = NULL;
    struct error err = {0};
    bool is_read = verify_receipt(path, true, &run, &err);
    if (!is_read && err.errnum == ENOENT) return FOUND_NOTHING;
    if (!is_read && err.errnum == EACCES) {
        note_unreadable(summary, path, strerror(EACCES));
        return FOUND_SETTLED;
    }
    const char *damage = is_read ? damage_of(&run, summary->key) : err.text;
    if (!damage && run.log.length && !(events = verification_events(&run, &err))) damage = err.text;
    summary->receipts++;
    summary->damaged += damage != NULL;
    if (damage)
        note_problem(summary, path, damage);
    else
        count_run(summary, path, &run, events);
    return is_read && verification_saw_the_end(&run) &&
                   json_object_get_int64(json_at(run.receipt, "body.recorded_at_unix_secs")) < summary->recent
               ? FOUND_SETTLED
               : FOUND_MAY_MOVE;
}

/* A receipt is renamed when its run ends, so a listing can give it twice or not at all. A second listing
 * finds those that the first missed, and the ids that could come again are remembered. */
struct listing {
    const char *directory;
    bool is_second;
    struct arena arena; /* of `counted` */
    void *counted;
};

static int compare_ids(const void *a, const void *b) { return strcmp(a, b); }

static void read_once(struct receipt_summary *summary, struct listing *listing, const char *path) {
    struct stored run = {0};
    bool is_named = store_parse_name(path_name(path), RECEIPT_SUFFIX, &run),
         is_recent = is_named && run.recorded >= summary->recent;
    if ((listing->is_second && !is_recent) || (is_named && tfind(run.run_id, &listing->counted, compare_ids)))
        return;
    enum finding finding = read_receipt(summary, path);
    if (!is_named || finding == FOUND_NOTHING || (finding == FOUND_SETTLED && !is_recent)) return;
    ARENA_USE(&listing->arena);
    if (!tsearch(text_format("%s", run.run_id), &listing->counted, compare_ids)) arena_exhausted();
}

static bool is_directory(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool walk(struct receipt_summary *summary, const char *directory, unsigned depth);

static void visit(struct receipt_summary *summary, struct listing *listing, const struct dirent *entry,
                  unsigned depth) {
    ARENA_SCOPE;
    static const char *const passed_over[] = {".", "..", "lost+found", NULL};
    const char *path = text_format("%s/%s", listing->directory, entry->d_name);
    if (words_find(passed_over, entry->d_name) >= 0) return;
    if (text_ends_with(entry->d_name, RECEIPT_SUFFIX)) {
        read_once(summary, listing, path);
    } else if (!listing->is_second &&
               (entry->d_type == DT_DIR || (entry->d_type == DT_UNKNOWN && is_directory(path)))) {
        if (depth == MAX_SUMMARY_DEPTH)
            note_unreadable(summary, path, "it lies more than 16 levels deep; name a directory nearer to it");
        else if (!walk(summary, path, depth + 1) && errno != ENOENT)
            note_unreadable(summary, path, strerror(errno));
    }
}

static void keep_node(void *node) { (void)node; }

/* Of a state directory it reads only the store. Jobs write to its caches, and could leave receipts there. */
static bool walk(struct receipt_summary *summary, const char *directory, unsigned depth) {
    const char *store = text_format("%s/" STORE_NAME, directory),
               *chosen = is_directory(store) ? store : directory;
    DIR *stream = opendir(chosen);
    if (!stream) return false;
    struct listing listing = {.directory = chosen};
    int failure = 0;
    for (int pass = 0; pass < 2 && !failure; pass++) {
        listing.is_second = pass;
        rewinddir(stream);
        errno = 0;
        for (const struct dirent *entry; (entry = readdir(stream)); errno = 0)
            visit(summary, &listing, entry, depth);
        failure = errno;
    }
    tdestroy(listing.counted, keep_node);
    arena_free(&listing.arena);
    closedir(stream);
    errno = failure;
    return !failure;
}

bool receipt_summary_read(struct receipt_summary *summary, const char *directory, struct error *err) {
    summary->problems = json_keep(json_object_new_array());
    summary->recent = time(NULL) - CLOCK_SLACK_SECONDS;
    denial_counts_init(&summary->denials);
    return walk(summary, directory, 0) || error_set(err, errno, "read the directory %s", directory);
}

bool receipt_summary_passes(const struct receipt_summary *summary) {
    return summary->receipts && !summary->problem_count;
}

static void set_counts(struct json_object *json, const char *key, const char *const *tokens,
                       const uint64_t *counts) {
    struct json_object *all = json_set(json, key, json_object_new_object());
    for (size_t i = 0; tokens[i]; i++) json_set(all, tokens[i], json_object_new_uint64(counts[i]));
}

struct json_object *receipt_summary_json(const struct receipt_summary *summary, size_t limit) {
    struct json_object *json = json_object_new_object();
    uint64_t unfinished = summary->outcomes[RUN_RUNNING] + summary->outcomes[RUN_UNOBSERVED];
    json_set(json, "receipts", json_object_new_uint64(summary->receipts));
    json_set(json, "first_unix_secs", summary->first ? json_object_new_int64(summary->first) : NULL);
    json_set(json, "last_unix_secs", summary->first ? json_object_new_int64(summary->last) : NULL);
    set_counts(json, "outcomes", outcome_tokens, summary->outcomes);
    set_counts(json, "postures", posture_tokens, summary->postures);
    json_set(json, "unfinished", json_object_new_uint64(unfinished));
    json_set(json, "damaged", json_object_new_uint64(summary->damaged));
    json_set(json, "unreadable", json_object_new_uint64(summary->unreadable));
    json_set(json, "without_event_log", json_object_new_uint64(summary->without_log));
    json_set(json, "with_unlisted_denials", json_object_new_uint64(summary->partly_counted));
    json_set(json, "denials", denial_counts_top(&summary->denials, limit));
    json_set(json, "denial_counts_exact", json_object_new_boolean(!summary->denials.has_dropped));
    json_set(json, "problem_count", json_object_new_uint64(summary->problem_count));
    json_set(json, "problems", json_object_get(summary->problems));
    json_set(json, "passed", json_object_new_boolean(receipt_summary_passes(summary)));
    return json;
}

static uint64_t number_at(struct json_object *from, const char *key) {
    return json_object_get_uint64(json_at(from, key));
}

static const char *text_at(struct json_object *from, const char *key) {
    return json_text_at(from, key) ? json_text_at(from, key) : "-";
}

static const char *counts_text(struct json_object *counts, const char *const *keys) {
    strings parts = {0};
    for (; *keys; keys++)
        if (number_at(counts, *keys))
            PUSH(&parts,
                 text_format("%" PRIu64 " %s", number_at(counts, *keys), text_replace(*keys, "_", " ")));
    return parts.count ? strings_join(&parts, ", ") : "none";
}

static void add_denials(struct buffer *text, struct json_object *json) {
    struct json_object *denials = json_at(json, "denials");
    if (!json_count(denials)) return;
    buffer_printf(text, "\n%8s  %8s  DENIED\n", "RUNS", "TIMES");
    EACH_JSON (denial, denials)
        buffer_printf(text, "%8" PRIu64 "  %8" PRIu64 "  %s %s (%s, from the %s)\n",
                      number_at(denial, "runs"), number_at(denial, "count"), text_at(denial, "action"),
                      text_at(denial, "target"), text_at(denial, "cause"), text_at(denial, "source"));
    if (!json_object_get_boolean(json_at(json, "denial_counts_exact")))
        buffer_printf(text, "There were more than %d distinct denials, so these are lower bounds.\n",
                      MAX_COUNTED_DENIALS);
}

const char *receipt_summary_text(struct json_object *json) {
    static const char *const faults[] = {"unfinished", "damaged", "unreadable", NULL};
    static const char *const gaps[] = {"without_event_log", "with_unlisted_denials", NULL};
    struct buffer text = {0};
    struct json_object *problems = json_at(json, "problems");
    buffer_printf(&text, "receipts: %" PRIu64, number_at(json, "receipts"));
    if (json_at(json, "first_unix_secs"))
        buffer_printf(&text, ", from %s to %s", verification_time((time_t)number_at(json, "first_unix_secs")),
                      verification_time((time_t)number_at(json, "last_unix_secs")));
    buffer_printf(&text, "\noutcomes: %s\npostures: %s\nfaults:   %s\ngaps:     %s\n",
                  counts_text(json_at(json, "outcomes"), outcome_tokens),
                  counts_text(json_at(json, "postures"), posture_tokens), counts_text(json, faults),
                  counts_text(json, gaps));
    add_denials(&text, json);
    if (json_count(problems)) buffer_printf(&text, "\n");
    EACH_JSON (problem, problems)
        buffer_printf(&text, "%s: %s\n", text_at(problem, "path"), text_at(problem, "problem"));
    if (number_at(json, "problem_count") > json_count(problems))
        buffer_printf(&text, "and %" PRIu64 " more\n",
                      number_at(json, "problem_count") - json_count(problems));
    return buffer_text(&text);
}
