/* Passes on what a job wrote to its own $GITHUB_OUTPUT and the like. The syntax is that of
 * FileCommandManager.cs in actions/runner, on Linux. */
#pragma once

#include <stdbool.h>

/* Each file in `directory` is named after its variable, which names the runner's file in our environment.
 * False if one was bad; stderr says why, and nothing of that one is passed on. */
bool file_commands_pass_on(const char *directory);
