/* Opens the way to an allowed destination: resolves it once, guards each address, and races those that pass.
 */
#pragma once

#include "netns/proxy/proxy.h"

enum dial_mode {
    DIAL_TUNNEL,
    DIAL_PLAIN_HTTP, /* a chained proxy may be spoken to as such, and not through CONNECT */
    DIAL_INWARD,     /* to the tree's loopback */
};

struct dialled {
    enum verdict verdict;
    const char *detail;
    int fd;        /* if it is allowed */
    bool is_proxy; /* `fd` leads to the chained proxy itself, which has to be sent only checked requests */
};

typedef void dialled_function(void *owner, const struct dialled *result);

/* NULL if memory has run out. `done` is called later, from the loop, and by then the dial is gone. */
struct dial *dial_start(struct proxy *proxy, const struct endpoint *to, enum dial_mode mode,
                        dialled_function *done, void *owner);
void dial_cancel(struct dial *dial);
