#include "runner/report/summary.h"

#include "runner/explain/log_entries.h"

enum { ROOM_FOR_LAST_LINE = 32 };

static void add_line(struct buffer *out, size_t *left_out, const char *label, const char *text) {
    const char *line = text_format("%s: %s\n", label, text_printable(text));
    if (out->length + strlen(line) + ROOM_FOR_LAST_LINE <= MAX_SUMMARY_BYTES)
        buffer_add(out, line, strlen(line));
    else
        ++*left_out;
}

const char *summary_text(const struct report *report, int status, const log_entries *all) {
    const struct candidate *chosen = report->selection.chosen;
    struct buffer out = {0};
    strings reasons = report_reasons(report);
    size_t left_out = 0;
    add_line(&out, &left_out, "posture", launch_posture_tokens[report_posture(report)]);
    add_line(&out, &left_out, "status", text_format("%d", status));
    add_line(&out, &left_out, "backend", chosen ? chosen->backend->id : "none");
    if (chosen) add_line(&out, &left_out, "network", egress_mode_tokens[chosen->capabilities.egress_mode]);
    if (report->receipt) {
        add_line(&out, &left_out, "run", report->spec->invocation.identity.session_id);
        add_line(&out, &left_out, "seal", report->seal);
    }
    for (enum domain domain = 0; domain < DOMAIN_COUNT && report->evidence; domain++) {
        struct assessment assessment = report_domain(report, domain);
        add_line(
            &out, &left_out, domain_tokens[domain],
            text_format("%s, %s", control_state_tokens[assessment.state], claim_tokens[assessment.claim]));
    }
    EACH (reason, &reasons) add_line(&out, &left_out, "reason", *reason);
    /* Denials are only counted. The program chooses their targets, which could hold a secret, and the summary
     * is not redacted. */
    size_t denials = 0;
    EACH (entry, all) denials += text_equal(entry->type, "denial");
    if (report->evidence)
        add_line(&out, &left_out, "denials",
                 report->other_proxy
                     ? text_format("unknown; %zu, and any by %s", denials, report->other_proxy)
                     : text_format("%zu", denials));
    uintmax_t unlisted = report->evidence ? report->evidence->unlisted_denials +
                                                report->evidence->egress.totals.unlisted_refusals
                                          : 0;
    if (unlisted) add_line(&out, &left_out, "further refusals", text_format("%ju", unlisted));
    if (left_out) buffer_printf(&out, "left out: %zu lines\n", left_out);
    return buffer_text(&out);
}
