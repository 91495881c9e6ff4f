/* A git rule means little while the same repositories can be reached over ssh, or through the host's API. */
#pragma once

#include "policy/document.h"

/* Closes those ways where only a profile opened them, or makes them read-only. The lists stay normalised. */
void git_hosts_narrow(const documents *tiers);
/* A line for each such way that the effective policy still leaves open. */
strings git_hosts_warnings(const struct document *effective);
