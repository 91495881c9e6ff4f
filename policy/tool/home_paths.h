/* Settings name files by way of the user's home, and the home inside may lie elsewhere. */
#pragma once

#include "policy/tool/user_settings.h"

/* Repeats each rule about ~/PATH with the full path of the user's home, the administrator's too. */
void home_paths_repeat_rules(const struct sources *sources, struct user_settings *settings);
/* Leads commands to the copies of the user's files, and warns of a script that would not be found. */
void home_paths_lead_commands(const struct sources *sources, struct user_settings *settings);
