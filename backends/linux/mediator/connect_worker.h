/* Connects a socket for the program, in a thread of its own: the program can make that take as long as it
 * likes. */
#pragma once

#include "backends/linux/seccomp/notif.h"
#include "netns/sockets.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/un.h>

/* How a connection reaches the run's proxy: the program's socket is connected to `listener`, and the accepted
 * end is sent to the proxy, once that has reached the server. */
struct relay {
    int listener, fd_channel;
    uint16_t port;
    pthread_mutex_t
        lock; /* a worker that connects to `listener` also accepts there, so only one may at a time */
};

enum { REMEMBERED_SOCKETS = 4096 };

/* What the workers share. It must outlive them, and so the run. */
struct connect_workers {
    atomic_uint running;
    /* Sockets by inode: those that have connected, and those that were handed back with EINPROGRESS. */
    _Atomic ino_t connected[REMEMBERED_SOCKETS], pending[REMEMBERED_SOCKETS];
};

struct connect_job {
    struct connect_workers *workers;
    struct notif notif;
    int socket;
    bool is_new; /* it has to replace the caller's, once it is connected */
    union {
        union socket_address ip;
        struct sockaddr_un local;
    } address;
    socklen_t address_size;
    int file;                /* the socket file that `address` names through /proc/self/fd; or -1 */
    pid_t server;            /* if not 0, the connection is given up unless this process listens there */
    struct relay *relay;     /* or NULL */
    struct endpoint dialled; /* for the proxy */
    ino_t awaited;           /* if not 0, the job only waits for an earlier connect of this socket */
};

/* Takes `socket` and `file`, and answers the call. */
void connect_worker_start(const struct connect_job *job);
/* For a socket that was connected recently: true, with the errno that a second connect(2) gives, or 0, in
 * `*result`. */
bool connect_worker_repeat_result(struct connect_workers *workers, ino_t inode, int *result);
