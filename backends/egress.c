#include "backends/egress.h"

void egress_evidence(const struct egress_log *log, struct evidence *out) {
    out->egress = *log;
    EACH (event, &log->events) {
        bool refusal = ruling_refuses(event->ruling);
        PUSH(&out->records,
             (struct record){refusal ? EVIDENCE_DECISION : EVIDENCE_EXERCISED,
                             event->subject == SUBJECT_NAME         ? DOMAIN_NAMES
                             : event->subject == SUBJECT_CREDENTIAL ? DOMAIN_CREDENTIAL
                                                                    : DOMAIN_EGRESS,
                             refusal ? CLAIM_DENIED : CLAIM_OBSERVED, egress_event_text(event), event});
    }
    if (log->breakdown)
        notes_add(
            &out->shortfalls, DOMAIN_EGRESS,
            "aa-proxy %s during the run; from then on the tree had no network, and nothing was recorded",
            log->breakdown);
}
