/* A supervisor's connection, from inside a container, to the container's monitor. */
#pragma once

#include "netns/proxy_client.h"
#include "oci/monitor_protocol.h"
#include "runner/run/host_link.h"

struct monitor_client {
    struct host_link link;
    int socket;
    struct guest_setup setup;
    documents tiers;
    struct proxy_client proxy;
};

/* Connects, and receives the container's policy and its channels to the proxy. */
MUST_USE bool monitor_client_open(struct monitor_client *client, struct error *err);
