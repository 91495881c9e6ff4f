/* Chooses the user's instructions, skills and the like, which are copied whole. */
#pragma once

#include "policy/tool/sources.h"

enum { MAX_USER_FILES = 50000, MAX_USER_FILE_BYTES = 512 << 20, MAX_USER_FILE_DEPTH = 32 };

void user_files_plan(const struct sources *sources, struct tool_copies *out);
