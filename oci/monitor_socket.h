/* The socket by which a supervisor in a container finds its monitor. All containers see one directory of
 * them.
 */
#pragma once

#include "oci/runtime/settings.h"

/* By the device of the file system that is mounted for us in that container, or in ours. NULL on failure.
 * `root` is the container's, as its process sees it, and may be NULL. */
const char *monitor_socket_name(pid_t process, const char *root);
const char *monitor_socket_own_name(void);
/* These return a socket, or -1. */
int monitor_socket_open(const struct settings *settings, const char *name, struct error *err);
int monitor_socket_connect(const char *directory, const char *name);
/* Unless somebody answers: the name may have gone to a new container already. */
void monitor_socket_remove(const struct settings *settings, const char *name);
