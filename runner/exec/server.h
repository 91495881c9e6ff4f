/* A run's side of aasm exec: takes a client's request to the backend, records it, and passes signals in and
 * statuses out. No client is waited for. */
#pragma once

#include "runner/control/server.h"
#include "runner/run/state.h"

struct exec_server;

/* For CONTROL_EXEC. `*server` is NULL until the first. */
void exec_server_accept(struct exec_server **server, struct run *run, struct supervisor *supervisor,
                        struct control_client *asking);
/* Before supervisor_stop, which ends the programs that are still there. `server` may be NULL. */
void exec_server_stop(struct exec_server *server);
