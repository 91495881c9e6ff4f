/* Tells the user's own commands from jobs, which have the same uid.
 *
 * The run starts a process that holds a nonce, and the client has to read that through /proc/PID/fd. Landlock
 * lets no process do so outside its own domain, whatever is granted. The supervisor cannot hold it, since it
 * may be non-dumpable. */
#pragma once

#include "base/error.h"
#include "base/os/process.h"

/* The one argument with which aasm is that process. */
#define CHALLENGE_WORD "--hold-challenge"

/* The process tells `connection` its id. */
MUST_USE bool challenge_start(int connection, const char *nonce, struct process *out, struct error *err);
int challenge_hold(void);
/* For the client. NULL, with the cause in errno, if it cannot be read. */
const char *challenge_answer(pid_t holder);
