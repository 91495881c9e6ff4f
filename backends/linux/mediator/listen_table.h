/* Tells the tree's own listening sockets from the host's, with which they share every port and abstract name.
 */
#pragma once

#include "policy/net/endpoint.h"

#include <sys/types.h>
#include <sys/un.h>

enum { MAX_LISTENING = 1 << 16, MAX_ABSTRACT_NAMES = 256 };

struct abstract_name {
    size_t length;
    char bytes[sizeof((struct sockaddr_un *)0)->sun_path];
};

/* Zeroed is empty. When one is full, its oldest entry gives way. */
struct listen_table {
    ino_t inodes[MAX_LISTENING];
    struct abstract_listener {
        struct abstract_name name;
        ino_t inode;
        pid_t process; /* that listens; 0 until one does */
    } named[MAX_ABSTRACT_NAMES];
    size_t count, named_count;
};

/* The tree has asked to bind its socket to that name. */
void listen_table_note_name(struct listen_table *table, ino_t inode, const struct abstract_name *name);
void listen_table_note_listening(struct listen_table *table, ino_t inode, pid_t process);
/* Whether some socket listens there, and every one that does is the tree's. */
bool listen_table_own_port(const struct listen_table *table, const struct endpoint *to);
/* The process of the tree that last set about listening on it, or 0. That may have failed, or ended. */
pid_t listen_table_find_name(const struct listen_table *table, const struct abstract_name *name);
