/* Finds what programs need beyond the system's own directories: their install prefixes, and their
 * interpreters'. */
#pragma once

#include "policy/setup/search.h"

/* Those on PATH, and the interpreter of the project's virtualenv. */
void programs_grant_all(struct search *search);
void programs_grant_one(struct search *search, const char *program);
/* The install directories of a prefix such as $JAVA_HOME. */
void programs_grant_prefix(struct search *search, const char *prefix);
