/* A run's end of its control socket. No client is waited for. */
#pragma once

#include "base/loop.h"
#include "runner/control/protocol.h"

struct control_server;
struct control_client;

/* The request lasts until the client has been answered or taken, one of which has to follow. */
typedef void control_handler(void *owner, struct control_client *client,
                             const struct control_request *request);

/* `listener` stays the caller's. */
struct control_server *control_server_start(struct loop *loop, int listener, control_handler *handler,
                                            void *owner);
/* Closes every connection, also of a client that has had no answer. `server` may be NULL. */
void control_server_stop(struct control_server *server);

/* Each ends the server's part in the connection. */
void control_reply(struct control_client *client, bool has_failed, const char *text);
int control_take_connection(struct control_client *client);
/* Lasts as long as the request. */
void *control_alloc(struct control_client *client, size_t size);
