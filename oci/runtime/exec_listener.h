/* With hooks alone, the runtime starts an exec or a health check without asking us. So the container's
 * seccomp filter notifies execve, the runtime hands each new process's listener to aasm-exec, and that
 * replaces the path with INSIDE_ALIAS. It then closes the listener, after which execve fails until the
 * supervisor's own filter takes it over. So with no aasm-exec, nothing starts. */
#pragma once

#include "oci/runtime/config.h"

/* Chooses `settings->exec_socket`, and leaves aasm-exec listening there. crun connects before any hook runs.
 */
MUST_USE bool exec_listener_start(struct json_object *config, struct settings *settings, struct error *err);
void exec_listener_stop(const char *path);
