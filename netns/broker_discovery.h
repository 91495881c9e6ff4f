/* How a run learns what a standalone proxy brokers: a line of NAME=PLACEHOLDER for each secret, and then the
 * certificate of its authority. */
#pragma once

#include "policy/diagnostics.h"
#include "policy/host/secrets.h"
#include "policy/net/network_spec.h"

#define BROKER_DISCOVERY_PATH "/aasm/brokered"
enum { MAX_BROKER_DISCOVERY_BYTES = 64 << 10 };

/* The whole HTTP reply. `authority` is NULL if no host is intercepted. */
const char *broker_discovery_reply(const struct network_spec *network, const char *authority);
/* Returns NULL, or what is wrong with the reply. The secrets' values are left empty. */
const char *broker_discovery_parse(const char *reply, struct secrets *out);
void broker_discovery_fetch(const struct endpoint *proxy, struct secrets *out, struct diagnostics *found);
