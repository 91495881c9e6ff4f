/* The rules that keep a receipt from claiming more than its evidence. Pure, and checked when one is made as
 * well as when one is verified. */
#pragma once

#include "base/format/json.h"

#define RECEIPT_SCHEMA "aasm.execution.receipt/1"
#define SEAL_KIND "content_digest_sha256"

/* Where a body can have a withheld text, and the name under which that is recorded. Ends with NULLs. */
extern const struct withholdable { const char *path, *field; } withholdable[];

/* Whether there is a withheld text at a dotted path, which passes through arrays. */
bool receipt_rules_withholds(struct json_object *value, const char *path);
/* Each starts with its rule's name. */
strings receipt_rules_check(struct json_object *receipt);
