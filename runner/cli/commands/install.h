/* The forms of aasm-run that a pod uses to install aasm, since its image has no shell. */
#pragma once

#include "base/error.h"

/* Writes a temporary file and renames it, so that a running program can be replaced. */
MUST_USE bool install_copy(const char *source, const char *target, struct error *err);
/* These take absolute paths. */
MUST_USE bool install_node(const char *directory, struct error *err);
MUST_USE bool install_policies(const char *from, const char *to, struct error *err);
