#include "runner/control/server.h"

#include "base/fd.h"
#include "base/os/random.h"
#include "runner/control/challenge.h"

#include <stdio.h>
#include <sys/socket.h>

enum { MAX_CLIENTS = 32, RETRY_MILLISECONDS = 100 };

struct control_client {
    struct control_server *server; /* NULL if this place is free */
    uint64_t number;
    int connection;
    bool is_handled;
    char nonce[NONCE_DIGITS + 1];
    struct process challenge;
    struct loop_source readable, deadline;
    struct arena arena;
};

struct control_server {
    struct loop *loop;
    int listener;
    control_handler *handler;
    void *owner;
    struct loop_source source;
    uint64_t accepted;
    struct control_client *clients; /* made for the first */
};

static void stop_waiting(struct control_client *client) {
    loop_cancel(&client->readable);
    loop_cancel(&client->deadline);
    process_kill(&client->challenge);
}

int control_take_connection(struct control_client *client) {
    stop_waiting(client);
    arena_free(&client->arena);
    client->server = NULL;
    return fd_take(&client->connection);
}

static void drop(void *client) { SCOPED_FD connection = control_take_connection(client); }

void control_reply(struct control_client *client, bool has_failed, const char *text) {
    const struct bytes reply = control_encode_reply(&(struct control_reply){has_failed, text});
    send(client->connection, reply.data, reply.length, MSG_NOSIGNAL);
    drop(client);
}

void *control_alloc(struct control_client *client, size_t size) {
    ARENA_USE(&client->arena);
    return arena_alloc(1, size);
}

/* Descriptors that come with it are closed by the kernel. */
static void on_request(void *owner) {
    static char input[MAX_CONTROL_BYTES];
    struct control_client *client = owner;
    struct error err;
    ssize_t length = recv(client->connection, input, sizeof input, MSG_TRUNC);
    if (length < 0 && errno == EAGAIN) return;
    if (length <= 0 || length > (ssize_t)sizeof input) {
        drop(client);
        return;
    }
    const struct bytes kept = {memcpy(control_alloc(client, (size_t)length), input, (size_t)length),
                               (size_t)length};
    struct control_request *request = control_alloc(client, sizeof *request);
    stop_waiting(client);
    client->is_handled = true;
    if (!control_decode_request(kept, request, &err))
        control_reply(client, true, err.text);
    else if (!text_equal(request->nonce, client->nonce))
        control_reply(client, true, "a run cannot be controlled from inside a sandbox");
    else
        client->server->handler(client->server->owner, client, request);
}

/* If there is no room, the client that has been silent for longest makes some. */
static struct control_client *find_place(struct control_server *server) {
    struct control_client *oldest = NULL;
    ARENA_USE(NULL);
    if (!server->clients) server->clients = arena_alloc(MAX_CLIENTS, sizeof *server->clients);
    for (struct control_client *client = server->clients; client < server->clients + MAX_CLIENTS; client++) {
        if (!client->server) return client;
        if (!client->is_handled && (!oldest || client->number < oldest->number)) oldest = client;
    }
    if (oldest) drop(oldest);
    return oldest;
}

static bool is_owners(int connection) {
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

static void listen_again(void *owner);

static void on_connection(void *owner) {
    struct control_server *server = owner;
    struct error err;
    SCOPED_FD connection = accept4(server->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    /* With no descriptor to spare, the listener would stay readable. */
    if (connection < 0 && errno != EAGAIN)
        loop_after(server->loop, &server->source, RETRY_MILLISECONDS, listen_again, server);
    const char *nonce = connection >= 0 && is_owners(connection) ? random_hex(NONCE_DIGITS) : NULL;
    struct control_client *client = nonce ? find_place(server) : NULL;
    if (!client) return;
    *client = (struct control_client){server, ++server->accepted, .connection = fd_take(&connection)};
    snprintf(client->nonce, sizeof client->nonce, "%s", nonce);
    loop_when_readable(server->loop, &client->readable, client->connection, on_request, client);
    loop_after(server->loop, &client->deadline, CONTROL_MILLISECONDS, drop, client);
    if (!challenge_start(client->connection, nonce, &client->challenge, &err))
        control_reply(client, true, err.text);
}

static void listen_again(void *owner) {
    struct control_server *server = owner;
    loop_when_readable(server->loop, &server->source, server->listener, on_connection, server);
}

struct control_server *control_server_start(struct loop *loop, int listener, control_handler *handler,
                                            void *owner) {
    struct control_server *server = NEW(struct control_server);
    *server = (struct control_server){loop, listener, handler, .owner = owner};
    listen_again(server);
    return server;
}

void control_server_stop(struct control_server *server) {
    if (!server) return;
    loop_cancel(&server->source);
    for (size_t i = 0; server->clients && i < MAX_CLIENTS; i++)
        if (server->clients[i].server) drop(&server->clients[i]);
}
