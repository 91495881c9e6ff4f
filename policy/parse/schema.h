#pragma once

#include "policy/document.h"

/* Reads one policy, in envelope or flat form. Its includes are listed, not loaded. Faults go to `found`. */
struct document *schema_parse(const char *data, size_t length, struct origin source,
                              struct diagnostics *found);
