/* A stored receipt, and its lines as an event log. */
#include "runner/receipts/inspect.h"
#include "runner/report/markdown.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    struct audit audit;
    struct error err;
    bool is_receipt = audit_receipt(input_path(input), false, &audit, &err);
    buffer_add(&audit.log, input.data, input.length);
    struct json_object *events = audit_events(&audit, &err);
    if (is_receipt) REQUIRE(*inspect_text(&audit, events) && *markdown_heading(&audit));
}
