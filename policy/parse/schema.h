#pragma once

#include "policy/parse/reader.h"

/* The top of a policy in flat form, and in an envelope. */
extern const struct key body_keys[], envelope_keys[];

/* Reads one policy, in envelope or flat form. Its includes are listed, not loaded. Faults go to `found`. */
struct document *schema_parse(const char *data, size_t length, struct origin source,
                              struct diagnostics *found);
