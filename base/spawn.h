/* Starts a program. Only a deputy gets an environment. */
#pragma once

#include "base/error.h"

#include <signal.h>

/* Does not wait for the exec, so `path` and `argv` have to last. The child inherits our descriptors. Once it
 * has closed them, `**failure` is the exec's errno, or 0. */
MUST_USE bool spawn_program(const char *path, const char *const *argv, pid_t *pid, const int **failure,
                            struct error *err);
/* The child gets `first` and `second` as descriptors 0 and 1, stderr, and no other. It has a session of its
 * own, out of reach of the terminal's signals, and dies with us. `*pid` is set whenever there is a child to
 * reap, even on failure. */
MUST_USE bool spawn_service(const char *path, const char *const *argv, int first, int second, pid_t *pid,
                            struct error *err);
/* The same with `input` as both; but it outlives us. `argv[0]` is its path. */
MUST_USE bool spawn_apart(const char *const *argv, int input, pid_t *pid, struct error *err);
/* The child gets all that an exec of ours would have, with `mask` as its signal mask; and it dies with us. */
MUST_USE bool spawn_deputy(const char *const *argv, const sigset_t *mask, pid_t *pid, struct error *err);
/* Kills and reaps a child, if `*pid` is one, and returns its wait status. */
int spawn_end(pid_t *pid);
