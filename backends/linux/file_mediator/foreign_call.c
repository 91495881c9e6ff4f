#include "backends/linux/file_mediator/foreign_call.h"

#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/client.h"

#include <errno.h>
#include <signal.h>

/* SIGSYS is what seccomp itself kills with, but it cannot be forced on a program from outside. */
int foreign_call_end(const struct call *call) {
    client_send(client_request(REQUEST_FOREIGN_CALL, caller_program(call), NULL));
    int signal = caller_would_die_of(call, SIGSYS) ? SIGSYS : SIGKILL;
    pid_t process = caller_process(call);
    if (process > 0 && notif_is_waiting(&call->notif)) tgkill(process, notif_thread(&call->notif), signal);
    return ENOSYS;
}
