/* The program's sockets. The supervisor makes each one and keeps a copy, so that it can connect it to an
 * address that it has read once and checked. No decision rests on memory that the program could change
 * afterwards. */
#pragma once

#include "backends/linux/mediator/connect_worker.h"
#include "backends/linux/mediator/container.h"
#include "base/pattern.h"
#include "policy/net/network_spec.h"

#include <sys/stat.h>

enum { MAX_HELD_SOCKETS = 4096 };

struct sockets {
    bool landlock_holds_unix;
    bool landlock_denies_bind; /* of a TCP socket, so the supervisor binds its own copy */
    strings unix_allowed; /* otherwise, a Unix socket is reachable if it is one of these, or beneath one */
    pattern_list unix_denied;      /* and none of these covers it */
    VEC(struct stat) unix_of_host; /* and it is none of these files, whatever the program has renamed it to */
    const struct network_spec *network;        /* only its ports, and `valid_until` */
    struct relay relay;                        /* its listener is -1 unless the run has a proxy of its own */
    struct endpoint standalone;                /* its port is 0 unless the run uses one */
    const struct container_sockets *container; /* or NULL */
    struct held_socket {
        ino_t inode; /* 0 if the slot is free */
        int fd;
    } held[MAX_HELD_SOCKETS];
    size_t made;
    struct listen_table table;
    struct connect_workers workers;
};

void sockets_create(struct sockets *sockets, const struct notif *notif);
void sockets_bind(struct sockets *sockets, const struct notif *notif);
void sockets_listen(struct sockets *sockets, const struct notif *notif);
void sockets_connect(struct sockets *sockets, const struct notif *notif);
