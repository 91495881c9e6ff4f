/* Asks the kernel about one TCP socket of a network namespace. */
#pragma once

#include "policy/net/endpoint.h"

#include <sys/types.h>

/* -1 on failure. Call it before the proxy's seccomp filter forbids netlink sockets. */
int sock_diag_open(void);
/* Whether a socket listens for connections to `local`. Always false if the kernel lacks tcp_diag. */
bool sock_diag_is_listening(int diag, const struct endpoint *local);
/* The user who made the socket that is connected from `local` to `remote`. False if no process holds one. */
MUST_USE bool sock_diag_owner(int diag, const struct endpoint *local, const struct endpoint *remote,
                              uid_t *out);
