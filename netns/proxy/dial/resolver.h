/* Resolves names as the host would: from /etc/hosts, and then from the name servers of /etc/resolv.conf, as
 * those files are at each lookup. */
#pragma once

#include "base/error.h"
#include "base/format/codec.h"
#include "netns/proxy/dns/message.h"

#include <event2/event.h>

enum { MAX_ADDRESSES = 16 };

struct addresses {
    struct address items[MAX_ADDRESSES];
    size_t count;
};

/* If there are none, `problem` says why. */
typedef void resolved_function(void *owner, const struct addresses *found, const char *problem);

/* In a container, the search list applies to any name, as `ndots` says: a cluster's names rely on that. */
struct resolver *resolver_create(struct event_base *loop, bool in_container, struct error *err);

struct lookup;
/* `*handle` is set until `done` is called, which may be before this returns. IPv6 and IPv4 addresses
 * alternate in the result. */
void resolver_start(struct resolver *resolver, const char *name, struct lookup **handle,
                    resolved_function *done, void *owner);
/* `reply` is the name server's whole message, or empty if that has no records. */
typedef void replied_function(void *owner, enum dns_code code, struct bytes reply);
/* The same for records of another type, with no search list. */
void resolver_query(struct resolver *resolver, const char *name, enum dns_type type, struct lookup **handle,
                    replied_function *replied, void *owner);
void resolver_cancel(struct lookup **handle);
