#pragma once

#include "policy/document.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Fails the test unless the policy is valid. Its lists come back normalised. */
struct document *parse_valid(const char *yaml);
/* Every error in a policy, a line each. */
const char *parse_errors(const char *yaml);
void assert_contains(const char *text, const char *part);

/* A fixed sequence for each seed, the same on every machine. */
void random_seed(uint64_t seed);
size_t random_below(size_t limit);
