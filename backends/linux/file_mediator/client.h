/* The mediator's end of protocol.h. If the supervisor is gone, each request fails with EPIPE. */
#pragma once

#include "backends/linux/file_mediator/call.h"
#include "base/format/path_use.h"

/* `text` may be NULL. One that is too long is cut. */
struct guard_request *client_request(enum guard_request_kind kind, const char *path, const char *text);
/* For a request that has no reply. */
void client_send(const struct guard_request *request);
void client_send_use(const struct path_use *use);
/* `*fd` is the reply's descriptor, which lasts as long as the current arena, or -1. `fd` may be NULL. */
const struct guard_reply *client_ask(const struct guard_request *request, int *fd);

/* Returns ANSWERED, or an errno. */
int client_forward(const struct notif *notif);
/* Its problem is set on any failure. */
struct repository_rules client_repository(enum guard_request_kind kind, const char *path,
                                          const char *git_dir);
