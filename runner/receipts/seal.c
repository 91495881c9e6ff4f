#include "runner/receipts/seal.h"

#include "base/format/json_read.h"
#include "runner/receipts/canonical.h"
#include "runner/receipts/rules.h"
#include "runner/receipts/store.h"

#include <signal.h>

void receipt_begin(struct account_of_run *run) {
    events planned = events_of_plan(run->report);
    run->screen = screen_for(run->report->spec, run->policy, run->site->environment);
    build_event_log(run, &planned);
    build_body_ahead(run);
    if (!run->keep) run->drafts = store_begin(run->site);
}

struct sealed receipt_seal(struct account_of_run *run, const struct run_end *end, const events *all) {
    struct stored place = {.run_id = run->report->spec->invocation.identity.session_id};
    run->end = end;
    clock_gettime(CLOCK_REALTIME, &place.written);
    /* The clock may have been set back meanwhile. */
    run->ended = place.written.tv_sec > run->started ? place.written.tv_sec : run->started;
    place.stem = text_format("%jd-%s", (intmax_t)run->ended, place.run_id);
    build_event_log(run, all);
    struct json_object *receipt = json_keep(build_receipt(run));
    strings defects = rules_check(receipt);
    return (struct sealed){place,
                           run->log.data,
                           canonical_indented(receipt),
                           document_text(receipt, "seal.digest"),
                           defects.count ? defects.items[0] : NULL,
                           !end->unobserved};
}

const char *receipt_store(const struct account_of_run *run, const struct sealed *sealed, struct error *err) {
    const struct stored *place = &sealed->place;
    /* A limit on the size of files must cost the receipt, and not the program's status. */
    signal(SIGXFSZ, SIG_IGN);
    bool stored = sealed->defect
                      ? error_set(err, 0, "it would break its own rules, which is a bug: %s", sealed->defect)
                  : run->keep ? run->keep(place, sealed->log, sealed->receipt, sealed->last, err)
                              : store_write(run->site, place, run->drafts, sealed->log, sealed->receipt, err);
    return !stored ? NULL : run->keep ? place->stem : store_path(run->site, place, RECEIPT_SUFFIX);
}
