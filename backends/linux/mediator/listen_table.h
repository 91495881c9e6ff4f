/* Tells the sandbox's listening sockets from the host's. Both use the same ports and abstract names. */
#pragma once

#include "policy/net/endpoint.h"

#include <stdatomic.h>
#include <sys/types.h>
#include <sys/un.h>

enum { MAX_LISTENING = 1 << 16, MAX_ABSTRACT_NAMES = 256 };

struct abstract_name {
    size_t length;
    char bytes[sizeof((struct sockaddr_un *)0)->sun_path];
};

/* Zeroed is empty. When an array is full, its oldest entry is overwritten. */
struct listening_inodes {
    atomic_size_t count;
    _Atomic ino_t items[MAX_LISTENING];
};

struct listen_table {
    struct listening_inodes *inodes; /* the supervisors of a container share them */
    struct abstract_listener {
        struct abstract_name name;
        ino_t inode;
        pid_t process; /* that listens; 0 until one does */
    } named[MAX_ABSTRACT_NAMES];
    size_t named_count;
};

/* The program has asked to bind its socket to that name. */
void listen_table_note_name(struct listen_table *table, ino_t inode, const struct abstract_name *name);
void listen_table_note_listening(struct listen_table *table, ino_t inode, pid_t process);
/* Whether some socket listens there, and every one that does is the sandbox's. */
bool listen_table_own_port(const struct listen_table *table, const struct endpoint *to);
/* Whether a socket that is not the sandbox's listens there. */
bool listen_table_others_port(const struct listen_table *table, const struct endpoint *to);
/* The process of the sandbox that last called listen on it, or 0. The call may have failed, or the socket
 * been closed. */
pid_t listen_table_find_name(const struct listen_table *table, const struct abstract_name *name);
