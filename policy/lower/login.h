/* Binds the hosts of a tool's OAuth login. */
#pragma once

#include "policy/compose/compose.h"
#include "policy/spec.h"

enum login_command { COMMAND_OTHER, COMMAND_SIGN_IN, COMMAND_PASTE, COMMAND_SIGN_OUT, COMMAND_SHOW_TOKEN };

/* `argv` is as the user typed it, from the tool's name on. */
enum login_command login_command_of(const struct tool *tool, const strings *argv);
/* After policy_lower. Leaves `store` to the caller. */
void lower_login(const struct policy *policy, struct spec *spec);
