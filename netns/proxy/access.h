/* Decides whether a destination may be reached now: by the rules in force, and by what the user has let one
 * connection do. */
#pragma once

#include "netns/proxy/proxy.h"

/* An allowlist entry that holds for one connection, and covers exactly its destination. Zeroed is none. */
struct once {
    bool is_granted;
    enum reach reach;
};

/* An address that a destination led to. Zeroed is none, as when an upstream proxy resolves the name. */
struct resolved {
    bool is_known, is_own;
    struct address address;
};

enum verdict access_to_destination(const struct proxy *proxy, const struct endpoint *to, struct once once);
enum verdict access_to_address(const struct proxy *proxy, const struct endpoint *to, struct once once,
                               const struct resolved *at);
/* Whether the user is asked about what only the allowlist refuses. */
bool access_asks(const struct proxy *proxy);
/* For a destination that is not on the allowlist: whether an answer could let it through. */
bool access_asks_about(const struct proxy *proxy, const struct endpoint *to);
/* For a host of the login: whether its tokens may still be sent there. */
bool access_to_login(const struct proxy *proxy, const struct endpoint *to);
