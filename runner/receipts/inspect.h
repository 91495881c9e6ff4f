#pragma once

#include "runner/receipts/verify.h"

/* A receipt as readable text. `events` is NULL if the event log is not available. */
const char *inspect_text(const struct verification *verification, struct json_object *events);
/* Three lines, for the seal, the rules and the log. */
const char *inspect_verdicts(const struct verification *verification);
