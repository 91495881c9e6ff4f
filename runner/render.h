/* A report as text for people, as key=value lines, or as JSON. */
#pragma once

#include "runner/options.h"
#include "runner/report.h"

/* Text is a table of the domains, followed by the key=value block. */
const char *render_report(const struct report *report, enum output format);
