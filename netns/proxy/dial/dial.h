/* Connects to an allowed destination: resolves it once, checks each address against the address guard, and
 * races those that pass. */
#pragma once

#include "netns/proxy/access.h"

enum dial_mode {
    DIAL_TUNNEL,
    DIAL_PLAIN_HTTP, /* an upstream proxy may be sent plain requests instead of CONNECT */
    DIAL_INWARD,     /* to the sandbox's loopback, for a published port */
};

struct dialled {
    enum verdict verdict;
    const char *detail;
    int fd;                   /* if it is allowed */
    bool is_proxy;            /* `fd` is the upstream proxy itself, which must get only checked requests */
    int errnum;               /* what a connect of the client's own would have given; or 0 */
    struct resolved resolved; /* what the address guard passed */
};

typedef void dialled_function(void *owner, const struct dialled *result);

/* NULL if memory has run out. `done` is called later, from the loop, after the dial has been freed. */
struct dial *dial_start(struct proxy *proxy, const struct endpoint *to, struct once once, enum dial_mode mode,
                        dialled_function *done, void *owner);
/* Whether the rules in force pass each address that it has chosen. */
bool dial_is_allowed(const struct dial *dial);
void dial_cancel(struct dial *dial);
/* Asks aasm-netns for a socket in the sandbox's network namespace. -1 on failure, with errno set. */
int dial_socket_in_sandbox(const struct proxy *proxy, int family);
