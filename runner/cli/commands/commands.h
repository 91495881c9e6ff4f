/* Each takes the arguments after its own name, ended by NULL, and returns the exit status. */
#pragma once

#include <stdbool.h>

/* `direct` is aasm-run, whose target is always exec. */
int command_run(char **arguments, bool direct);
int command_policy(char **arguments);
int command_doctor(char **arguments);
int command_receipt(char **arguments);
int command_explain(char **arguments);
int command_diff(char **arguments);
int command_apply(char **arguments);
int command_discard(char **arguments);
int command_undo(char **arguments);
int command_ps(char **arguments);
int command_logs(char **arguments);
int command_exec(char **arguments);
int command_stop(char **arguments);
int command_allow(char **arguments);
int command_revoke(char **arguments);
int command_publish(char **arguments);
int command_install(char **arguments);
