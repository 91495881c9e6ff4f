#include "runner/receipts/seal.h"

#include "base/format/json_read.h"
#include "base/format/json_write.h"
#include "runner/receipts/rules.h"
#include "runner/receipts/store.h"

#include <signal.h>

enum { USUAL_RECEIPT_BYTES = 24 << 10 };

/* Every run waits for this, so the buffer starts large enough not to be copied. */
static const char *format_receipt(struct json_object *receipt) {
    struct buffer text = {arena_alloc(USUAL_RECEIPT_BYTES, 1), 0, USUAL_RECEIPT_BYTES};
    json_write(&text, receipt, JSON_SORTED | JSON_INDENTED);
    return text.data;
}

void receipt_begin(struct receipt_builder *run) {
    log_entries planned = log_entries_of_plan(run->report);
    run->redactor = redactor_for(run->report->spec, run->policy, run->host_env->environment);
    build_event_log(run, &planned);
    build_body_ahead(run);
    if (!run->host_link) run->unnamed_files = store_begin(run->host_env);
}

struct sealed receipt_seal(struct receipt_builder *run, const struct run_end *end, const log_entries *all) {
    struct stored stored = {.run_id = run->report->spec->invocation.identity.session_id};
    run->end = end;
    clock_gettime(CLOCK_REALTIME, &stored.written);
    /* The clock may have been set back meanwhile. */
    run->ended = stored.written.tv_sec > run->started ? stored.written.tv_sec : run->started;
    stored.stem = text_format("%jd-%s", (intmax_t)run->ended, stored.run_id);
    build_event_log(run, all);
    struct json_object *receipt = json_keep(build_receipt(run));
    strings defects = receipt_rules_check(receipt);
    return (struct sealed){stored,
                           run->log.data,
                           format_receipt(receipt),
                           json_text_at(receipt, "seal.digest"),
                           defects.count ? defects.items[0] : NULL,
                           !end->unobserved};
}

const char *receipt_store(const struct receipt_builder *run, const struct sealed *sealed, struct error *err) {
    const struct stored *stored = &sealed->place;
    /* Under RLIMIT_FSIZE the write has to fail. SIGXFSZ would kill us, and lose the program's exit status. */
    signal(SIGXFSZ, SIG_IGN);
    if (sealed->defect) {
        error_set(err, 0, "it would break its own rules, which is a bug: %s", sealed->defect);
        return NULL;
    }
    const struct host_link *link = run->host_link;
    if (link)
        return link->send_receipt(link, stored, sealed->log, sealed->receipt, sealed->last, err)
                   ? stored->stem
                   : NULL;
    if (!store_write(run->host_env, stored, run->unnamed_files, sealed->log, sealed->receipt, err))
        return NULL;
    return store_path(run->host_env, stored, RECEIPT_SUFFIX);
}
