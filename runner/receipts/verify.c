#include "runner/receipts/verify.h"

#include "base/path.h"
#include "runner/explain/log_entry.h"
#include "runner/receipts/canonical.h"
#include "runner/receipts/rules.h"
#include "runner/receipts/store.h"

#include <errno.h>

static void check_seal(struct audit *audit) {
    struct json_object *seal = document_at(audit->receipt, "seal");
    const char *stated = document_text(seal, "digest"),
               *computed = canonical_digest(document_at(audit->receipt, "body"));
    bool known = document_is(seal, "kind", SEAL_KIND) && document_is(seal, "canonical_form", CANONICAL_FORM);
    audit->seal = !known || !stated || !computed ? "uncomputable"
                  : text_equal(stated, computed) ? "holds"
                                                 : "mismatch";
    if (!known || !stated)
        audit->seal_detail = "its kind or its canonical form is unknown, or it has no digest";
    else if (!computed)
        audit->seal_detail = "the body has a number that is not an integer";
    else if (!text_equal(stated, computed))
        audit->seal_detail =
            text_format("the body has changed since it was sealed; its digest is now %s", computed);
}

/* By the receipt's own name, and else by the name that it was stored under. */
static bool read_log(const char *path, struct audit *audit, struct error *err) {
    struct json_object *body = document_at(audit->receipt, "body");
    const char *id = document_text(body, "run_id");
    if (text_ends_with(path, RECEIPT_SUFFIX))
        path = text_format("%.*s" EVENT_LOG_SUFFIX, (int)(strlen(path) - strlen(RECEIPT_SUFFIX)), path);
    else
        path = text_format("%.*s%jd-%s" EVENT_LOG_SUFFIX, (int)(path_name(path) - path), path,
                           (intmax_t)json_object_get_int64(document_at(body, "recorded_at_unix_secs")),
                           id ? path_name(id) : "");
    return document_read(path, MAX_EVENT_LOG_BYTES, &audit->log, err);
}

static void check_log(const char *path, struct audit *audit) {
    struct json_object *references = document_at(audit->receipt, "body.evidence_refs");
    const char *bound = NULL;
    struct error err;
    EACH_JSON (reference, references)
        if (!document_at(reference, "domain")) bound = document_text(reference, "detail_digest");
    if (!read_log(path, audit, &err)) {
        audit->log_state = err.errnum != ENOENT ? "unreadable" : bound ? "missing" : "unbound";
        audit->log_detail = text_format("%s", err.text);
    } else if (bound &&
               text_equal(bound, canonical_digest_of_bytes(buffer_text(&audit->log), audit->log.length))) {
        audit->log_state = "matches";
        return;
    } else {
        audit->log_state = "mismatch";
        audit->log_detail = "it has changed since the receipt was sealed";
    }
    audit->log = (struct buffer){0};
}

bool audit_receipt(const char *path, bool with_log, struct audit *out, struct error *err) {
    struct buffer text = {0};
    *out = (struct audit){.log_state = "missing"};
    if (!document_read(path, MAX_RECEIPT_BYTES, &text, err)) return false;
    out->receipt = document_parse(buffer_text(&text), text.length, err);
    if (!out->receipt) return error_wrap(err, path);
    json_keep(out->receipt);
    if (!json_object_is_type(document_at(out->receipt, "body"), json_type_object))
        return error_set(err, 0, "%s is not a receipt: it has no body; their names end in " RECEIPT_SUFFIX,
                         path);
    check_seal(out);
    out->defects = rules_check(out->receipt);
    if (with_log) check_log(path, out);
    return true;
}

bool audit_passes(const struct audit *audit) {
    return text_equal(audit->seal, "holds") && !audit->defects.count &&
           !text_equal(audit->log_state, "mismatch") && !text_equal(audit->log_state, "unreadable");
}

struct json_object *audit_events(const struct audit *audit, struct error *err) {
    struct json_object *all = json_keep(json_object_new_array());
    strings lines = text_split(buffer_text(&audit->log), '\n');
    EACH (line, &lines) {
        struct json_object *record = document_parse(*line, strlen(*line), err);
        if (!record)
            return error_wrap(err, text_format("record %td of the event log", line - lines.items + 1)) ? all
                                                                                                       : NULL;
        if (line > lines.items)
            json_append(all, record);
        else if (!document_is(json_keep(record), "schema", EVENTS_SCHEMA))
            return error_set(err, 0, "the event log is not " EVENTS_SCHEMA "; read it with a newer aasm")
                       ? all
                       : NULL;
    }
    return all;
}

const char *audit_text(const struct audit *audit, const char *path_in_body) {
    struct json_object *value = document_at(document_at(audit->receipt, "body"), path_in_body);
    const char *text = document_text(value, "");
    return text ? text_printable(text) : document_is(value, "kind", "withheld") ? "(withheld)" : "-";
}

bool audit_saw_the_end(const struct audit *audit) {
    return !document_is(audit->receipt, "body.execution.termination.kind", "unobserved");
}

const char *audit_outcome(const struct audit *audit) {
    struct json_object *execution = document_at(audit->receipt, "body.execution"),
                       *code = document_at(execution, "exit_code");
    if (document_is(execution, "termination.kind", "wall_clock_ceiling_exceeded")) return "ran out of time";
    return code ? text_format("exited %d", json_object_get_int(code))
                : audit_text(audit, "execution.no_code_detail");
}

/* Every receipt lists the domains that nobody asked about, so only a control that fell short counts. */
const char *audit_posture(const struct audit *audit) {
    struct json_object *conditions = document_at(audit->receipt, "body.degraded");
    if (!document_at(audit->receipt, "body.backend")) return "no_boundary";
    EACH_JSON (condition, conditions)
        if (document_is(condition, "kind", "control_shortfall") ||
            document_is(condition, "kind", "control_unsupported"))
            return "degraded";
    return "ready";
}

const char *audit_time(time_t seconds) {
    char text[64] = "-";
    struct tm parts;
    if (gmtime_r(&seconds, &parts)) strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return text_format("%s", text);
}
