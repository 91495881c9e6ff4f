/* The files that the commands in git's configuration would run. */
#pragma once

#include "base/format/git_config.h"

/* As written: absolute, beneath `~/`, or relative to the directory in which git runs the command. Empty if
 * the entry holds no command. What such a script goes on to load is not found, nor is a program on PATH. */
strings git_command_scripts(const struct git_entry *entry);
