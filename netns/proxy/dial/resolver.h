/* Resolves names as the host would: from /etc/hosts, and then from the name servers that were configured when
 * the proxy started. */
#pragma once

#include "base/error.h"
#include "policy/net/address.h"

#include <event2/event.h>

enum { MAX_ADDRESSES = 16 };

struct addresses {
    struct address items[MAX_ADDRESSES];
    size_t count;
};

/* If there are none, `problem` says why. */
typedef void resolved_function(void *owner, const struct addresses *found, const char *problem);

struct resolver *resolver_create(struct event_base *loop, struct error *err);

struct lookup;
/* `*handle` is set until `done` is called, which may be before this returns. IPv6 and IPv4 addresses
 * alternate in the result. */
void resolver_start(struct resolver *resolver, const char *name, struct lookup **handle,
                    resolved_function *done, void *owner);
void resolver_cancel(struct lookup **handle);
