/* What an address that the sandbox dialled stands for. */
#pragma once

#include "netns/proxy/relay/connection.h"

struct destination {
    enum {
        DESTINATION_NONE, /* the refusal has been recorded */
        DESTINATION_DNS,
        DESTINATION_PROXY,
        DESTINATION_SERVER,
    } kind;
    enum role role;
    struct endpoint to;
};

struct destination destination_of(const struct proxy *proxy, const struct endpoint *dialled);
/* Takes `fd`, a connection whose handshake did not wait for the server. */
void destination_serve(struct proxy *proxy, const struct endpoint *dialled, int fd);
