/* Messages for the user, on stderr. Whatever they quote is made safe for a terminal. */
#pragma once

#include "policy/diagnostics.h"

void log_line(const char *format, ...) PRINTF(1);
/* Every later message goes through `reword` first. */
void log_reword_with(const char *(*reword)(const char *text));
void log_diagnostics(const struct diagnostics *found);
/* Writes to stdout. Returns 0, or says why it could not and returns STATUS_INVALID. */
int print_text(const char *text);
