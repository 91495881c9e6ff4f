/* A run's records as Markdown, for a CI job's summary. Whatever they quote stays text. */
#pragma once

#include "runner/receipts/verify.h"

/* As a code span, which also keeps it from becoming a link, a mention or an emoji. */
const char *markdown_code(const char *text);
const char *markdown_heading(const struct verification *verification);
