#include "runner/receipts/issue.h"

#include "base/json.h"
#include "runner/receipts/rules.h"
#include "runner/receipts/store.h"

#include <signal.h>

const char *receipt_issue(const struct site *site, struct account_of_run *run, struct error *err) {
    struct stored place = {.run_id = run->report->spec->invocation.identity.session_id};
    clock_gettime(CLOCK_REALTIME, &place.written);
    /* The clock may have been set back meanwhile. */
    run->ended = place.written.tv_sec > run->started ? place.written.tv_sec : run->started;
    run->screen = screen_for(run->report->spec, run->policy, site->environment);
    place.stem = text_format("%jd-%s", (intmax_t)run->ended, place.run_id);
    struct buffer log = build_event_log(run);
    struct json_object *receipt = build_receipt(run, &log);
    strings defects = rules_check(receipt);
    const char *text = json_finish(receipt);
    /* A limit on the size of files must cost the receipt, and not the program's status. */
    signal(SIGXFSZ, SIG_IGN);
    bool stored = defects.count ? error_set(err, 0, "it would break its own rules, which is a bug: %s",
                                            defects.items[0])
                                : store_write(site, &place, &log, text, err);
    return stored ? store_path(site, &place, RECEIPT_SUFFIX) : NULL;
}
