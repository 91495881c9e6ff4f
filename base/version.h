#pragma once

#define AASM_VERSION "0.2.0"

/* The commit that it was built from, or "unknown". */
extern const char version_revision[];
/* What --version prints. */
const char *version_line(const char *program);
