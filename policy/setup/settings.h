/* Copies the known keys of a tool's settings, from its files and its variables, without their secrets. */
#pragma once

#include "policy/setup/search.h"

/* `settings` is an item of the entry's. */
void settings_copy(struct search *search, const struct toolchain_entry *settings);
