#include "netns/proxy/accept/fd_channel.h"

#include "base/fd.h"
#include "netns/proxy/accept/destination.h"
#include "netns/proxy/relay/lifecycle.h"

#include <sys/socket.h>

struct mediated_connect {
    struct client_connect handshake; /* first, so that each converts to the other */
    struct event readable;
};

static void forget(struct mediated_connect *mediated) {
    event_del(&mediated->readable);
    close(event_get_fd(&mediated->readable));
    free(mediated);
}

/* The supervisor takes end of file for ECONNREFUSED. */
static void on_outcome(struct client_connect *handshake, int outcome) {
    struct mediated_connect *mediated = (struct mediated_connect *)handshake;
    send(event_get_fd(&mediated->readable), &outcome, sizeof outcome, MSG_DONTWAIT);
    if (outcome)
        forget(mediated);
    else
        event_add(&mediated->readable, NULL);
}

static void on_socket(evutil_socket_t fd, short what, void *argument) {
    struct mediated_connect *mediated = argument;
    struct connection *connection = mediated->handshake.connection;
    char byte = 0;
    int socket = -1;
    (void)what;
    if (fd_receive(fd, &byte, sizeof byte, &socket) < 0 && errno == EMFILE)
        connection_note(connection, VERDICT_CAPACITY, NO_DESCRIPTORS);
    forget(mediated);
    if (socket < 0)
        connection_cancel(connection);
    else
        connection_attach(connection, socket);
}

void fd_channel_take(struct proxy *proxy, const struct endpoint *dialled, int fd) {
    int type = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 && type == SOCK_STREAM) {
        destination_serve(proxy, dialled, fd);
        return;
    }
    const struct destination found = destination_of(proxy, dialled);
    struct mediated_connect *mediated = found.kind == DESTINATION_SERVER ? malloc(sizeof *mediated) : NULL;
    if (!mediated) {
        close(fd);
        return;
    }
    mediated->handshake = (struct client_connect){on_outcome, NULL};
    event_assign(&mediated->readable, proxy->loop, fd, EV_READ, on_socket, mediated);
    connection_prepare(proxy, &mediated->handshake, found.role, &found.to);
}
