/* The supervisor's side of the shim: what it is told, and reading what it posted. */
#pragma once

#include "base/format/codec.h"
#include "policy/spec.h"
#include "shim/trace_buffer.h"

extern const char *const action_tokens[];

/* The tree's own word, and no more. */
struct trace_event {
    enum action action;
    int errnum; /* 0 for a success */
    const char *target;
    uint64_t count;
    size_t order;
};

struct trace {
    const char *unavailable;        /* why the shim saw nothing, or NULL */
    VEC(struct trace_event) events; /* distinct, in the order in which each section had them */
    uint64_t processes, dropped[SECTION_COUNT];
};

const char *trace_shim_path(void);
/* NULL, or why a run cannot have the shim. */
const char *trace_obstacle(const struct spec *spec);
/* What the board starts with. */
struct bytes trace_initial_head(const struct spec *spec);
/* Sizes a board, and allocates the parts that the shim uses without asking: a program that touched a hole on
 * a full disk would be killed. */
MUST_USE bool trace_reserve(int trace_buffer, const struct spec *spec);
/* `shim` has to hold "libasan.so". `trace_buffer` is "" for the usual place. */
void trace_preload(strings *environment, enum trace_level level, const char *shim, const char *trace_buffer);
/* In namespaces, the tree sees the shim here. The other path has to be a directory, for the sake of
 * trace_preload. */
#define TRACE_SHIM_INSIDE SHIM_DIRECTORY "/libaasm-shim.so"
#define TRACE_ASAN_PATH SHIM_DIRECTORY "/not-libasan.so"

/* Takes anything for the board's content. */
struct trace trace_read(int trace_buffer);
