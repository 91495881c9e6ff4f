/* A container has no command line of aasm's, so what is said of its run names keys of its policy, not flags.
 */
#pragma once

#include "runner/explain/log_entry.h"

/* For the rest of this process, and for all that it logs. */
void policy_keys_use(void);
bool policy_keys_in_use(void);
/* Changes nothing until then. */
void policy_keys_reword_entry(struct log_entry *entry);
/* "add GRANT to KEY" */
const char *policy_keys_advice(const char *key, const char *grant);
