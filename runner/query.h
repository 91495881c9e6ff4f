/* --jq, through libjq. The library is loaded on demand, so that a launch does not pay for it. */
#pragma once

#include "base/error.h"

/* Each result on a line: strings bare, and anything else as JSON. With no `json`, only checks the filter. */
MUST_USE bool query_run(const char *json, const char *filter, const char **out, struct error *err);
/* Prints JSON, through `filter` unless that is NULL. Returns an exit status. */
int query_print(const char *json, const char *filter);
