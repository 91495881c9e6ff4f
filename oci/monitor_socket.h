/* The socket by which a supervisor in a container finds its monitor. All containers see one directory of
 * them. */
#pragma once

#include "oci/runtime/settings.h"

/* A socket is named by the device number of INSIDE_DIRECTORY, in that container or in our own. NULL on
 * failure. `root` is the container's, as its process sees it, and may be NULL. */
const char *monitor_socket_name(pid_t process, const char *root);
const char *monitor_socket_own_name(void);
/* These return a socket, or -1. */
int monitor_socket_open(const struct settings *settings, const char *name, struct error *err);
int monitor_socket_connect(const char *directory, const char *name);
/* Leaves a socket that still has a listener: the name may have gone to a new container already. */
void monitor_socket_remove(const struct settings *settings, const char *name);
