/* Keeps a program's socket in SYN_SENT while the proxy dials, with no privilege. The socket dials a listener
 * that drops its SYN. The connection is later made by a simultaneous open from that listener's port, or else
 * the listener closes and the kernel refuses the next SYN. */
#pragma once

#include "netns/sockets.h"

struct pending_connect {
    int listener, peer;
    int reservation; /* of the program's port, which no other user may take if the program closes its socket
                      */
    uint16_t client_port;
    int64_t begun;
};

#define PENDING_CONNECT_NONE ((struct pending_connect){.listener = -1, .peer = -1, .reservation = -1})

/* `loopback` is 127.0.0.1 in the family of `socket`, with any port. Leaves the cause in errno. */
MUST_USE bool pending_connect_begin(struct pending_connect *pending, int socket,
                                    union socket_address loopback, socklen_t size);
/* Connects `peer` to the program's socket. False if the program has closed that. */
MUST_USE bool pending_connect_complete(struct pending_connect *pending);
/* Makes the program's connect fail with ECONNREFUSED, and sleeps until it has. */
void pending_connect_refuse(struct pending_connect *pending);
void pending_connect_release(struct pending_connect *pending);
