/* The effective policy, with the origin of each rule. The values of variables are never shown. */
#pragma once

#include "policy/compose/compose.h"

const char *policy_show_text(const struct policy *policy);
const char *policy_show_json(const struct policy *policy);
