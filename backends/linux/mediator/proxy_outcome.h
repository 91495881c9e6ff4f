/* Asks the proxy whether a connect may complete, and waits no longer than the program would. */
#pragma once

#include "backends/linux/seccomp/notif.h"
#include "policy/net/endpoint.h"

/* ERESTARTSYS. The kernel turns it into EINTR, or repeats the call if the signal's handler has SA_RESTART. */
enum { RESTART_CALL = 512 };
enum { SIGNAL_CHECK_MILLISECONDS = 50 };

/* Returns the socket on which the proxy answers, or -1. */
int proxy_outcome_request(int fd_channel, const struct endpoint *dialled);
/* 0, an errno, or EINPROGRESS if the proxy has not answered in time. -1 is no limit. */
int proxy_outcome_await(int answers, int milliseconds);
/* The same, for as long as a connect on `socket` would block. If a signal ends that, EINTR or RESTART_CALL.
 */
int proxy_outcome_await_as_caller(int answers, const struct notif *notif, int socket);
/* Whether the calling thread has a signal to handle, or has died. */
bool proxy_outcome_caller_is_interrupted(const struct notif *notif);
