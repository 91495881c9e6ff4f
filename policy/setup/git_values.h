/* The settings of git's that need more than copying. */
#pragma once

#include "base/format/toml.h"
#include "policy/setup/search.h"

/* `kept` are those that were copied, each with its whole key as its path. */
void git_values_complete(struct search *search, toml_entries *kept);
