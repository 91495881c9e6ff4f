/* Whether a denial is a plausible cause of a program's failure. */
#pragma once

#include "runner/explain/log_entries.h"

/* True for what programs look for on their own and do without, unless the command line names it. */
bool denial_is_routine(const struct spec *spec, const log_entries *all, const struct log_entry *entry);
