/* --jq, through the aasm-jq helper. */
#pragma once

#include "runner/cli/options.h"

const char *jq_program(void);
/* Each result on a line: strings bare, and anything else as JSON. With "" for `json`, only checks the filter.
 */
MUST_USE bool jq_run(const char *json, const char *filter, const char **out, struct error *err);
/* Prints whichever of the two the options ask for, the JSON through any --jq. Returns an exit status. */
int jq_print(const struct options *options, const char *json, const char *text);
