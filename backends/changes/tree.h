/* Reads a tree that a hostile program may have filled, and may still be changing. */
#pragma once

#include "backends/changes/change_set.h"
#include "policy/spec.h"

enum { MAX_TREE_DEPTH = 32 };

struct tree_request {
    int parent;
    const char *name; /* of the tree's top, in `parent` */
    const char *path; /* what the result calls the top */
    int objects;      /* where contents are saved */
    size_t max_entries;
    uint64_t max_bytes;
    bool is_ours;                 /* a mode that forbids reading is lifted meanwhile */
    const struct account *reader; /* if set, what its modes do not let this account read is EACCES */
};

/* Gives the changes that would create the tree. FIFOs, sockets and devices are left out. `err->errnum` is
 * EFBIG if the tree is past a limit. */
MUST_USE bool tree_read(const struct tree_request *request, change_set *out, struct error *err);
