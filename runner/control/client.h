/* A command's end of a run's control socket. */
#pragma once

#include "runner/control/protocol.h"
#include "runner/control/running.h"

/* Sends the request, and waits for its reply, whose text is the error or `*note`. Returns the connection, or
 * -1. `err->errnum` is ETIMEDOUT if the run does not answer, and ESRCH if it has ended. */
int control_ask(const char *state, const struct running *run, struct control_request *request,
                const char **note, struct error *err);
