/* Disarms the workflow commands in a step's output, but for those that annotate and group. The syntax is that
 * of ActionCommand.cs in actions/runner. */
#pragma once

#include <stdbool.h>

/* Copies until the end of the input, and holds no byte back. False, with the cause in errno, on failure. */
bool workflow_commands_filter(int input, int output);
