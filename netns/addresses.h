/* The addresses of a run's private network. */
#pragma once

#define GATEWAY_V4 "198.18.0.1"
#define SANDBOX_V4 "198.18.0.2"
#define GATEWAY_V6 "fd61:6173:6d00::1"
#define SANDBOX_V6 "fd61:6173:6d00::2"

/* With no search list, resolvers would make one from the host's name. */
#define RESOLVER_SETTINGS "nameserver " GATEWAY_V4 "\nsearch .\n"
/* For a run that may get a network later. The proxy then answers on the sandbox's loopback too. */
#define LOOPBACK_RESOLVER_SETTINGS "nameserver 127.0.0.1\nsearch .\n"

enum {
    DNS_PORT = 53,
    /* The explicit proxy's port: on the gateway, or on the sandbox's loopback if there is no gateway. */
    PROXY_PORT = 8899,
};

/* Names get the rest of 198.18.0.0/15. */
enum { PRIVATE_NETWORK_BITS = 15 };
#define FIRST_FAKE_IP 0xc6120100U
#define FAKE_IP_COUNT 0x1fe00U
