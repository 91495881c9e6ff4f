/* The TCP sockets of our network namespace, from /proc/net/tcp and /proc/net/tcp6. */
#pragma once

#include "policy/net/endpoint.h"

#include <netinet/tcp.h>
#include <sys/types.h>

struct tcp_entry {
    struct endpoint local;
    int state; /* TCP_LISTEN, TCP_SYN_SENT and so on */
    ino_t inode;
};

/* Returns false to skip the rest of that family's table. The kernel lists listening sockets first. */
typedef bool tcp_visitor(const struct tcp_entry *entry, void *argument);

/* False if a table exists and cannot be read. */
bool tcp_table_each(tcp_visitor *visit, void *argument);
