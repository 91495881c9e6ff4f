/* The commands at the head of a push, and the report that refuses them (gitprotocol-pack(5)). Pure. */
#pragma once

#include "netns/proxy/buf.h"
#include "policy/net/request_rules.h"

enum { MAX_PUSH_COMMAND_BYTES = 1 << 20 };

struct push {
    bool is_whole; /* otherwise more bytes are needed */
    VEC(struct ref_update) updates;
    bool wants_report, has_side_band;
    const char *unsupported; /* why it cannot be judged though it is well formed; or NULL */
};

/* Allocates from the current arena. Returns NULL, or what is wrong. */
const char *push_parse(struct bytes body, struct push *out);
/* The body of a reply in which every ref is rejected for `reason`. */
MUST_USE bool push_write_refusal(const struct push *push, const char *reason, struct buf *out);
