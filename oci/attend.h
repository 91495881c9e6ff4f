/* Runs the runtime as a child, for when aasm-oci has something left to do after it. */
#pragma once

#include "base/error.h"

/* Passes signals on to it until it ends, and gives its wait status. It dies with us. */
MUST_USE bool attend(const char *const *argv, int *status, struct error *err);
/* Returns the exit status that a wait status stands for, or dies of its signal. */
int attend_exit_alike(int status);
