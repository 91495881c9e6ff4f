#include "runner/receipts/verify.h"

#include "base/format/digest.h"
#include "base/format/json_write.h"
#include "base/path.h"
#include "runner/explain/log_entry.h"
#include "runner/receipts/rules.h"
#include "runner/receipts/store.h"

#include <errno.h>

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

/* Beside the receipt, under the same stem. If the receipt was renamed, the stem comes from its body. */
static const char *log_path_of(const char *path, struct json_object *body) {
    const char *id = tagged_text_at(body, "run_id");
    if (text_ends_with(path, RECEIPT_SUFFIX))
        return text_format("%.*s" EVENT_LOG_SUFFIX, (int)(strlen(path) - strlen(RECEIPT_SUFFIX)), path);
    return text_format("%.*s%jd-%s" EVENT_LOG_SUFFIX, (int)(path_name(path) - path), path,
                       (intmax_t)json_object_get_int64(json_at(body, "recorded_at_unix_secs")),
                       id ? path_name(id) : "");
}

static void check_log(const char *receipt_path, struct verification *verification) {
    struct json_object *body = json_at(verification->receipt, "body"),
                       *references = json_at(body, "evidence_refs");
    const char *path = log_path_of(receipt_path, body), *bound = NULL;
    struct buffer log = {0};
    struct error err;
    EACH_JSON (reference, references)
        if (!json_at(reference, "domain")) bound = tagged_text_at(reference, "detail_digest");
    if (!json_read(path, MAX_EVENT_LOG_BYTES, &log, &err)) {
        verification->log_state = err.errnum != ENOENT ? "unreadable" : bound ? "missing" : "unbound";
        verification->log_detail = text_format("%s", err.text);
        return;
    }
    bool same = bound && text_equal(bound, digest_sha256(buffer_text(&log), log.length));
    if (!text_from_utf8(buffer_text(&log), log.length)) {
        verification->log_state = same ? "unreadable" : "mismatch";
        verification->log_detail = text_format("%s: " NOT_UTF8 ", with the bytes that aasm wrote", path);
    } else if (!same) {
        verification->log_state = "mismatch";
        verification->log_detail = "it has changed since the receipt was sealed";
    } else {
        verification->log_state = "matches";
        verification->log = log;
    }
}

bool verify_receipt(const char *path, bool with_log, struct verification *out, struct error *err) {
    struct buffer text = {0};
    *out = (struct verification){.log_state = "missing"};
    if (!json_read(path, MAX_RECEIPT_BYTES, &text, err)) return false;
    out->receipt = json_parse(buffer_text(&text), text.length, err);
    if (!out->receipt) return error_wrap(err, path);
    json_keep(out->receipt);
    if (!json_object_is_type(json_at(out->receipt, "body"), json_type_object))
        return error_set(err, 0, "%s is not a receipt: it has no body; their names end in " RECEIPT_SUFFIX,
                         path);
    check_seal(out);
    out->defects = receipt_rules_check(out->receipt);
    if (with_log) check_log(path, out);
    return true;
}

bool verification_passes(const struct verification *verification) {
    return text_equal(verification->seal, "holds") && !verification->defects.count &&
           !text_equal(verification->log_state, "mismatch") &&
           !text_equal(verification->log_state, "unreadable");
}

struct json_object *verification_events(const struct verification *verification, struct error *err) {
    struct json_object *all = json_keep(json_object_new_array());
    strings lines = text_split(buffer_text(&verification->log), '\n');
    EACH (line, &lines) {
        struct json_object *record = json_parse(*line, strlen(*line), err);
        if (!record) {
            error_wrap(err, text_format("record %td of the event log", line - lines.items + 1));
            return NULL;
        }
        if (line > lines.items) {
            json_append(all, record);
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

const char *verification_outcome(const struct verification *verification) {
    struct json_object *execution = json_at(verification->receipt, "body.execution"),
                       *code = json_at(execution, "exit_code");
    if (tagged_is(execution, "termination.kind", "wall_clock_ceiling_exceeded")) return "ran out of time";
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
