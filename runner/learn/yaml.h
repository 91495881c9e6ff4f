/* Writes a proposal as a policy file. libyaml's emitter cannot write comments. */
#pragma once

#include "runner/learn/proposal.h"

/* Whether it is UTF-8 that needs no escape on a terminal, and has nothing that YAML takes for a line break.
 */
bool yaml_is_plain_text(const char *text);
const char *yaml_of_proposal(const struct proposal *proposal);
