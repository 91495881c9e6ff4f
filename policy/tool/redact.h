/* Takes secrets out of instructions and scripts. Leaving out the whole file would lose its rules, or its
 * hook. */
#pragma once

#define REDACTED "REMOVED_BY_AASM"

/* NULL if nothing in `text` has the form of a secret. */
const char *redact_secrets(const char *text);
