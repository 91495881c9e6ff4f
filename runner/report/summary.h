/* A run in a few lines, for a pod's termination message. */
#pragma once

#include "runner/explain/log_entry.h"
#include "runner/report/report.h"

/* The most that Kubernetes keeps of a termination message. */
enum { MAX_SUMMARY_BYTES = 4096 };

const char *summary_text(const struct report *report, int status, const log_entries *all);
