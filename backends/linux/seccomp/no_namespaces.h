/* What a tree with no namespaces must be kept from, beyond the built-in list. */
#pragma once

#include "base/format/codec.h"

struct filter_needs {
    unsigned landlock_abi;
    bool mediated;       /* the supervisor will have a listener */
    bool shares_network; /* IP sockets are left alone */
    bool wrapped;        /* another sandbox sees to connections */
    bool untied;         /* the tree can have a TCP socket that is not tied to loopback */
};

/* `built_in`, with further rules for what it allows. */
struct bytes native_filter(struct bytes built_in, struct filter_needs needs);
