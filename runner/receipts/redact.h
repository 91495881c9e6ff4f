/* Detects text that looks like a credential, so that it can be withheld. This is a heuristic, and only a
 * second defence: the records hold no argument and no variable's value to begin with. */
#pragma once

#include "policy/compose/compose.h"
#include "policy/spec.h"

struct redactor {
    strings secrets;
};

/* Collects the values to withhold: those of variables whose names suggest a secret, and of variables that the
 * policy names or sets. */
struct redactor redactor_for(const struct spec *spec, const struct policy *policy, char *const *environment);
bool redactor_matches(const struct redactor *redactor, const char *text);
/* Whether the name of a variable suggests a secret. */
bool redactor_names_a_secret(const char *name);
