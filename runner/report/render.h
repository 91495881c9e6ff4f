/* A report as text for people, as key=value lines, or as JSON. */
#pragma once

#include "runner/cli/options.h"
#include "runner/report/report.h"

/* Text is a table of the domains, followed by the key=value block. */
const char *render_report(const struct report *report, enum output format);
