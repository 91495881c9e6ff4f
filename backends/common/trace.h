/* The supervisor's side of the shim: setting it up, and reading its trace buffer. */
#pragma once

#include "base/format/codec.h"
#include "policy/spec.h"
#include "shim/trace_buffer.h"

extern const char *const action_tokens[];

/* Untrusted: written by the sandboxed process. */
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
/* The initial content of the trace buffer. */
struct bytes trace_initial_head(const struct spec *spec);
/* Sizes a trace buffer, and allocates the parts that the shim does not allocate itself. On a full disk, a
 * write to an unallocated page of the mapping would kill the program with SIGBUS. */
MUST_USE bool trace_reserve(int trace_buffer, const struct spec *spec);
/* The path `shim` has to contain "libasan.so". `trace_buffer` is "" for TRACE_BUFFER_PATH. */
void trace_preload(strings *environment, enum trace_level level, const char *shim, const char *trace_buffer);
/* In namespaces, the program sees the shim here. TRACE_ASAN_PATH is a directory that LD_PRELOAD passes
 * through with "..", so that the shim's path contains "libasan.so". */
#define TRACE_SHIM_INSIDE SHIM_DIRECTORY "/libaasm-shim.so"
#define TRACE_ASAN_PATH SHIM_DIRECTORY "/not-libasan.so"

/* Zeroed is the start. */
struct trace_cursor {
    uint32_t offsets[SECTION_COUNT];
};

/* Accepts any content, since the program can write the trace buffer. While the program runs, `cursor` says
 * what was read before, and only the finished records that follow are read. Otherwise it is NULL. */
struct trace trace_read(int trace_buffer, struct trace_cursor *cursor);
