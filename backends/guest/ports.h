/* Joins a port of this side's loopback to the same port of the peer's, for a guest with a TCP stack of its
 * own. */
#pragma once

#include "backends/guest/link.h"

enum { MAX_LISTENERS = 4096 };

struct ports {
    struct guest_link *link;
    uint32_t last_stream; /* each side numbers its own */
    size_t count;
    struct listener {
        int fd;
        uint16_t port;
    } listeners[MAX_LISTENERS];
};

/* It does nothing the second time. Leaves the cause in errno. */
bool ports_listen(struct ports *ports, uint16_t port);
/* Fills in `ports->count` sources. ports_accept takes as many after the poll. */
void ports_watch(const struct ports *ports, struct pollfd *sources);
void ports_accept(struct ports *ports, const struct pollfd *sources, size_t count);
/* For FRAME_CONNECT. False if the frame is out of place. */
bool ports_connect(struct ports *ports, const struct frame *frame);
