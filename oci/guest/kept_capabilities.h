/* Which of the capabilities that the engine gave the program keeps. docs/security.md has the reason for each.
 */
#pragma once

#include "backends/capabilities.h"

/* As bits. */
uint64_t kept_capabilities_find(void);
/* Says which they are, in a limitation. */
void kept_capabilities_declare(uint64_t kept, struct capabilities *capabilities);
