/* --jq, through the aasm-jq helper. */
#pragma once

#include "runner/cli/options.h"

const char *jq_program(void);
/* Puts each result on a line: strings bare, and anything else as JSON. If `json` is "", this only checks the
 * filter. */
MUST_USE bool jq_evaluate(const char *json, const char *filter, const char **out, struct error *err);
/* The same for the filter of --jq, which an error then names. */
MUST_USE bool jq_run(const char *json, const char *filter, const char **out, struct error *err);
/* Prints `json` if the options ask for JSON, through any --jq filter, and otherwise `text`. Returns an exit
 * status. */
int jq_print(const struct options *options, const char *json, const char *text);
