/* The program's UDP sockets. Java makes one to list the network interfaces, and Gradle binds one that it uses
 * only if another process holds its lock. No filter can see where a datagram goes, so these sockets have a
 * port, and can neither send nor receive. */
#pragma once

#include "backends/linux/seccomp/notif.h"

void udp_create(const struct notif *notif);
/* Whether the call's first argument is a UDP socket. */
bool udp_is_subject(const struct notif *notif);
/* Whether a bind asks for any port, which the socket has already. */
bool udp_binds_any_port(const struct notif *notif);
