/* Moves bytes one way between two sockets. An idle flow holds no buffer and no pipe. */
#pragma once

#include "netns/proxy/buf.h"

#include <event2/event_struct.h>
#include <stdint.h>
#include <sys/types.h>

/* A socket with edge-triggered events. Each flag stays set until a call would have blocked. */
struct side {
    int fd;
    bool readable, writable;
    bool reset; /* a write consumed ECONNRESET, so a read would see a clean end of file */
    struct event event;
};

/* How many bytes a group of flows has sent, and its limit. */
struct meter {
    uint64_t *sent, limit;
};

enum flow_state {
    FLOW_WAITING,
    FLOW_BUSY,  /* it could go on, but yields to other connections */
    FLOW_SPENT, /* everything is sent, and there is no credit for more */
    /* The states below are final. After FLOW_ENDED or FLOW_SOURCE_FAILED, everything read has been sent. */
    FLOW_ENDED,
    FLOW_SOURCE_FAILED,
    FLOW_SINK_FAILED,
    FLOW_OVER_LIMIT,
    FLOW_REFUSED,
};

#define UNLIMITED UINT64_MAX

struct flow {
    struct side *from, *to;
    struct meter meter;
    enum flow_state state;
    struct buf queued; /* sent first */
    uint64_t credit;   /* how many bytes may then pass without inspection */
    struct pipe *pipe;
    size_t piped;
    bool bulk;
};

static inline bool flow_has_failed(const struct flow *flow) {
    switch (flow->state) {
    case FLOW_WAITING:
    case FLOW_BUSY:
    case FLOW_SPENT:
    case FLOW_ENDED: return false;
    case FLOW_SOURCE_FAILED:
    case FLOW_SINK_FAILED:
    case FLOW_OVER_LIMIT:
    case FLOW_REFUSED: break;
    }
    return true;
}

static inline bool flow_is_over(const struct flow *flow) {
    return flow->state == FLOW_ENDED || flow_has_failed(flow);
}

enum flow_state flow_pump(struct flow *flow);
/* Reads into `held` instead of sending on. Returns FLOW_SPENT if it grew, and FLOW_REFUSED if the buffers are
 * full. */
enum flow_state flow_read(struct flow *flow, struct buf *held);
void flow_release(struct flow *flow);
/* Whether the kernel has yet to transmit some of what was written. */
bool side_has_unsent(const struct side *side);
