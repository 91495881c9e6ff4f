/* Parses single values, the same way from a file and from a flag. Each function returns NULL, or what is
 * wrong and its cure. */
#pragma once

#include "policy/document.h"

/* `out->value` holds the address of a pin, the value of an assignment or the header of a credential. */
const char *value_parse_entry(enum list_id id, const char *text, struct rule *out);
const char *value_parse_setting(enum setting_id id, const char *text, uint64_t *out);
const char *value_parse_choice(const char *const *choices, const char *text, int *out);
