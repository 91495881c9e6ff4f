/* The credential screen: the second line, after storing no argument and no variable's value. A floor, not a
 * proof. */
#pragma once

#include "policy/compose/compose.h"
#include "policy/spec.h"

struct redactor {
    strings secrets;
};

/* Knows the values of the variables whose names say that they are secret, and of those that the policy names
 * or sets.
 */
struct redactor redactor_for(const struct spec *spec, const struct policy *policy, char *const *environment);
bool redactor_matches(const struct redactor *redactor, const char *text);
