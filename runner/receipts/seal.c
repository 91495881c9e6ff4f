#include "runner/receipts/seal.h"

#include "base/format/json_read.h"
#include "base/format/json_write.h"
#include "runner/receipts/rules.h"

#include <stdio.h>

enum { USUAL_RECEIPT_BYTES = 24 << 10 };

/* Every run waits for this, so the buffer starts large enough not to be copied. */
static const char *format_receipt(struct json_object *receipt) {
    struct buffer text = {arena_alloc(USUAL_RECEIPT_BYTES, 1), 0, USUAL_RECEIPT_BYTES};
    json_write(&text, receipt, JSON_SORTED | JSON_INDENTED);
    return text.data;
}

bool receipt_seal(struct receipt_builder *run, const struct run_end *end, struct sealed *out,
                  struct error *err) {
    struct stored place = {0};
    snprintf(place.run_id, sizeof place.run_id, "%s", run->report->spec->invocation.identity.session_id);
    clock_gettime(CLOCK_REALTIME, &place.written);
    run->end = end;
    /* The clock may have been set back meanwhile. */
    place.recorded = run->ended = place.written.tv_sec > run->started ? place.written.tv_sec : run->started;
    struct json_object *receipt = json_keep(build_receipt(run));
    strings defects = receipt_rules_check(receipt);
    *out = (struct sealed){place, format_receipt(receipt), json_text_at(receipt, "seal.digest")};
    return !defects.count ||
           error_set(err, 0, "the receipt would break its own rules, which is a bug: %s", defects.items[0]);
}
