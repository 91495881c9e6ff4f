/* A stored receipt, and its lines as an event log. */
#include "runner/receipts/inspect.h"
#include "runner/report/markdown.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    struct verification verification;
    struct error err;
    bool is_receipt = verify_receipt(input_path(input), false, &verification, &err);
    buffer_add(&verification.log, input.data, input.length);
    struct json_object *events = verification_events(&verification, &err);
    if (is_receipt) REQUIRE(*inspect_text(&verification, events) && *markdown_heading(&verification));
}
