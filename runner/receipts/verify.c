#include "runner/receipts/verify.h"

#include "base/format/digest.h"
#include "base/format/json_write.h"
#include "base/path.h"
#include "runner/explain/log_entry.h"
#include "runner/receipts/rules.h"
#include "runner/receipts/store.h"

#include <errno.h>
#include <json-c/json.h>

static void check_seal(struct verification *verification) {
    struct json_object *seal = json_at(verification->receipt, "seal");
    const char *stated = tagged_text_at(seal, "digest"),
               *computed = json_canonical_digest(json_at(verification->receipt, "body"));
    bool known = tagged_is(seal, "kind", SEAL_KIND) && tagged_is(seal, "canonical_form", JSON_CANONICAL_FORM);
    verification->seal = !known || !stated || !computed ? "uncomputable"
                         : text_equal(stated, computed) ? "holds"
                                                        : "mismatch";
    if (!known || !stated)
        verification->seal_detail = "its kind or its canonical form is unknown, or it has no digest";
    else if (!computed)
        verification->seal_detail = "the body has a number that is not an integer";
    else if (!text_equal(stated, computed))
        verification->seal_detail =
            text_format("the body has changed since it was sealed; its digest is now %s", computed);
}

static const char *stem_by_name(const char *path) {
    return text_ends_with(path, RECEIPT_SUFFIX) ? text_slice(path, strlen(path) - strlen(RECEIPT_SUFFIX))
                                                : NULL;
}

/* For a receipt that was renamed. */
static const char *stem_by_body(const char *path, struct json_object *body) {
    const char *id = tagged_text_at(body, "run_id");
    return text_format("%.*s%jd-%s", (int)(path_name(path) - path), path,
                       (intmax_t)json_object_get_int64(json_at(body, "recorded_at_unix_secs")),
                       id ? path_name(id) : "");
}

/* How much of the log the receipt seals. */
static size_t sealed_length(const struct verification *verification, const struct buffer *log) {
    const char *start = verification_saw_the_end(verification)
                            ? NULL
                            : strstr(buffer_text(log), START_EVENT_OPENING),
               *end = start ? strchr(start + 1, '\n') : NULL;
    return end ? (size_t)(end + 1 - log->data) : log->length;
}

static void check_log(struct verification *verification) {
    struct json_object *references = json_at(verification->receipt, "body.evidence_refs");
    const char *path = text_format("%s" EVENT_LOG_SUFFIX, verification->stem), *bound = NULL;
    struct buffer log = {0};
    struct error err;
    EACH_JSON (reference, references)
        if (!json_at(reference, "domain")) bound = tagged_text_at(reference, "detail_digest");
    if (!json_read(path, MAX_EVENT_LOG_BYTES, &log, &err)) {
        verification->log_state = err.errnum != ENOENT ? "unreadable" : bound ? "missing" : "unbound";
        verification->log_detail = text_format("%s", err.text);
        return;
    }
    size_t length = sealed_length(verification, &log);
    bool same = bound && text_equal(bound, digest_sha256(buffer_text(&log), length));
    if (!text_from_utf8(text_slice(buffer_text(&log), length), length)) {
        verification->log_state = same ? "unreadable" : "mismatch";
        verification->log_detail = text_format("%s: " NOT_UTF8 ", with the bytes that aasm wrote", path);
    } else if (!same) {
        verification->log_state = "mismatch";
        verification->log_detail = "it has changed since the receipt was sealed";
    } else {
        bool is_whole =
            verification_saw_the_end(verification) || !strstr(log.data ? log.data : "", START_EVENT_OPENING);
        verification->log_state = is_whole ? "matches" : "unsealed";
        verification->log_detail =
            is_whole ? NULL : "it matches up to the program's start, and no seal covers the rest";
        verification->log = log;
    }
}

bool verify_receipt(const char *path, bool with_log, struct verification *out, struct error *err) {
    *out = (struct verification){.log_state = "missing", .stem = stem_by_name(path)};
    /* First, so that a run which finishes meanwhile is not taken for one that was killed. */
    out->is_running = out->stem && store_is_running(text_format("%s" EVENT_LOG_SUFFIX, out->stem));
    if (!json_read(path, MAX_RECEIPT_BYTES, &out->text, err)) return false;
    out->receipt = json_parse(buffer_text(&out->text), out->text.length, err);
    if (!out->receipt) return error_wrap(err, path);
    json_keep(out->receipt);
    if (!json_object_is_type(json_at(out->receipt, "body"), json_type_object))
        return error_set(err, 0, "%s is not a receipt: it has no body; their names end in " RECEIPT_SUFFIX,
                         path);
    if (!out->stem) out->stem = stem_by_body(path, json_at(out->receipt, "body"));
    out->is_running &= !verification_saw_the_end(out);
    check_seal(out);
    out->defects = receipt_rules_check(out->receipt);
    if (with_log) check_log(out);
    return true;
}

bool verification_passes(const struct verification *verification) {
    return text_equal(verification->seal, "holds") && !verification->defects.count &&
           !text_equal(verification->log_state, "mismatch") &&
           !text_equal(verification->log_state, "unreadable");
}

/* Takes `event`. `by_seq` has the events so far. */
static void add_event(struct json_object *all, struct json_object *by_seq, struct json_object *event) {
    struct json_object *seq = json_at(event, "seq"), *repeats = json_at(event, "repeats"),
                       *first =
                           repeats ? json_object_object_get(by_seq, json_object_get_string(repeats)) : NULL;
    if (!first) {
        json_append(all, event);
        if (seq) json_set(by_seq, json_object_get_string(seq), json_object_get(event));
        return;
    }
    json_set(first, "count",
             json_object_new_uint64(json_object_get_uint64(json_at(first, "count")) +
                                    json_object_get_uint64(json_at(event, "count"))));
    if (json_at(event, "detail")) json_set(first, "detail", json_object_get(json_at(event, "detail")));
    json_object_put(event);
}

/* Where no seal covers it, a line that a kill has torn, or that a power cut has filled with NULs, is passed
 * over. */
struct json_object *verification_events(const struct verification *verification, struct error *err) {
    struct json_object *all = json_keep(json_object_new_array()),
                       *by_seq = json_keep(json_object_new_object());
    const char *line = buffer_text(&verification->log), *end = line + verification->log.length;
    bool may_be_torn = text_equal(verification->log_state, "unsealed");
    for (size_t number = 1; line < end; number++) {
        ARENA_SCOPE;
        const char *newline = memchr(line, '\n', (size_t)(end - line)), *stop = newline ? newline : end,
                   *hole = may_be_torn ? memrchr(line, '\0', (size_t)(stop - line)) : NULL;
        if (hole) line = hole + 1;
        struct json_object *record =
            json_parse(text_slice(line, (size_t)(stop - line)), (size_t)(stop - line), err);
        line = newline ? newline + 1 : end;
        if (!record && may_be_torn) continue;
        if (!record) {
            error_wrap(err, text_format("record %zu of the event log", number));
            return NULL;
        }
        if (number > 1) {
            add_event(all, by_seq, record);
        } else if (!json_is(json_keep(record), "schema", EVENTS_SCHEMA)) {
            error_set(err, 0, "the event log is not " EVENTS_SCHEMA "; read it with a newer aasm");
            return NULL;
        }
    }
    return all;
}

const char *verification_text(const struct verification *verification, const char *path_in_body) {
    struct json_object *value = json_at(json_at(verification->receipt, "body"), path_in_body);
    const char *text = tagged_text_at(value, "");
    return text ? text_printable(text) : tagged_is(value, "kind", "withheld") ? "(withheld)" : "-";
}

bool verification_saw_the_end(const struct verification *verification) {
    return !tagged_is(verification->receipt, "body.execution.termination.kind", "unobserved");
}

const char *verification_progress(const struct verification *verification) {
    return verification_saw_the_end(verification) ? "finished"
           : verification->is_running             ? "running"
                                                  : "unobserved";
}

const char *verification_outcome(const struct verification *verification) {
    if (verification->is_running) return "is still running";
    struct json_object *execution = json_at(verification->receipt, "body.execution"),
                       *code = json_at(execution, "exit_code");
    if (tagged_is(execution, "termination.kind", "wall_clock_ceiling_exceeded"))
        return tagged_text_at(execution, "termination.detail")
                   ? text_format("ran out of time: %s",
                                 verification_text(verification, "execution.termination.detail"))
                   : "ran out of time";
    return code ? text_format("exited %d", json_object_get_int(code))
                : verification_text(verification, "execution.no_code_detail");
}

/* Every receipt lists the domains that nobody asked about, so only a control that fell short counts. */
const char *verification_posture(const struct verification *verification) {
    struct json_object *conditions = json_at(verification->receipt, "body.degraded");
    if (!json_at(verification->receipt, "body.backend")) return "no_boundary";
    EACH_JSON (condition, conditions)
        if (tagged_is(condition, "kind", "control_shortfall") ||
            tagged_is(condition, "kind", "control_unsupported"))
            return "degraded";
    return "ready";
}

const char *verification_time(time_t seconds) {
    char text[64] = "-";
    struct tm parts;
    if (gmtime_r(&seconds, &parts)) strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return text_format("%s", text);
}
