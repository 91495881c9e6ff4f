/* --jq, through the aasm-jq helper. */
#pragma once

#include "base/error.h"

const char *query_program(void);
/* Each result on a line: strings bare, and anything else as JSON. With "" for `json`, only checks the filter.
 */
MUST_USE bool query_run(const char *json, const char *filter, const char **out, struct error *err);
/* Prints JSON, through `filter` unless that is NULL. Returns an exit status. */
int query_print(const char *json, const char *filter);
