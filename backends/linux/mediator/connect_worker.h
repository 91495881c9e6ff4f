/* Connects a socket for the tree, in a thread of its own: the tree can make that take as long as it likes. */
#pragma once

#include "backends/linux/mediator/notif.h"
#include "netns/sockets.h"

#include <sys/un.h>

/* The way to a run's proxy: the tree's socket is connected to `listener`, and the other end goes through
 * `fd_channel`. */
struct relay {
    int listener, fd_channel;
    uint16_t port;
};

struct connect_job {
    struct notif notif;
    int socket;
    bool is_new; /* it has to take the place of the caller's, once it is connected */
    union {
        union socket_address ip;
        struct sockaddr_un local;
    } address;
    socklen_t address_size;
    int file;                  /* what `address` names, for as long as it is needed; or -1 */
    pid_t server;              /* if not 0, the connection is given up unless this process listens there */
    const struct relay *relay; /* or NULL */
    struct endpoint dialled;   /* for the proxy */
};

/* Takes `socket` and `file`, and sees to the answer. */
void connect_worker_start(const struct connect_job *job);
/* For a socket that was connected recently: true, with the errno that a second connect(2) gives, or 0, in
 * `*result`. */
bool connect_worker_repeat_result(ino_t inode, int *result);
