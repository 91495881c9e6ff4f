/* The trace buffer: a file that every process in the sandbox maps, and in which the shim records calls. The
 * supervisor reads what is new in it from time to time, and all of it when the sandbox has ended. The program
 * can write anything there, so neither side trusts it. */
#pragma once

#include "base/macros.h"

#include <stdint.h>

#define SHIM_DIRECTORY "/dev/aasm"
#define TRACE_BUFFER_PATH SHIM_DIRECTORY "/trace"

/* Its first character says when a process maps the trace buffer. The rest is the buffer's path, if that is
 * not TRACE_BUFFER_PATH. Without the variable, the buffer is mapped at once. */
#define SHIM_VARIABLE "AA_SHIM"
enum { MAX_TRACE_BUFFER_PATH = 128 };
enum { MAP_ON_FAILURE = '0', MAP_FIRST_AT_ONCE = '1', MAP_AT_ONCE = '2' };

#define ACTIONS(X)                                                                                           \
    X(ACTION_LOOK, "look")                                                                                   \
    X(ACTION_READ, "read")                                                                                   \
    X(ACTION_WRITE, "write")                                                                                 \
    X(ACTION_CREATE, "create")                                                                               \
    X(ACTION_REMOVE, "remove")                                                                               \
    X(ACTION_RENAME, "rename")                                                                               \
    X(ACTION_EXEC, "exec")                                                                                   \
    X(ACTION_CONNECT, "connect") X(ACTION_CONNECT_UNIX, "connect_unix") X(ACTION_RESOLVE, "resolve")
enum action { ACTIONS(AS_ENUM) ACTION_COUNT };

/* Each section has its own space, so that a flood in one cannot push records out of another. */
enum trace_section {
    SECTION_FAILURES,
    SECTION_MISSES, /* ENOENT in a fully visible directory: mostly path searches */
    SECTION_SUCCESSES,
    SECTION_COUNT,
};

enum { SECTION_BYTES = 2 << 20, SECTION_SLOTS = 1 << 15, WHOLE_BYTES = 4000, RECORD_ALIGNMENT = 8 };
enum { RESERVED_BYTES = 16 << 10 };

/* Misses get the least space, because the supervisor has to check each one on the host afterwards. */
static inline uint32_t section_room(enum trace_section section) {
    return section == SECTION_SUCCESSES  ? SECTION_BYTES
           : section == SECTION_FAILURES ? SECTION_BYTES / 4
                                         : SECTION_BYTES / 16;
}

static inline uint32_t section_slots(enum trace_section section) {
    return section_room(section) / (SECTION_BYTES / SECTION_SLOTS);
}

/* The supervisor writes it at the start of the file. */
struct trace_buffer_head {
    uint16_t wants_successes;
    uint8_t crowded;        /* SECTION_MISSES is full */
    uint8_t sparse;         /* only the first RESERVED_BYTES of each section's records have storage */
    uint32_t processes;     /* how many have mapped the buffer */
    uint32_t usual_filters; /* the seccomp filter count before a program added its own, or 0 */
    uint32_t used[SECTION_COUNT], dropped[SECTION_COUNT];
    char whole[WHOLE_BYTES]; /* the directories that are fully visible, each ended by a NUL */
};

struct trace_record {
    uint32_t count;
    uint16_t length;
    uint8_t action, errnum;
    /* An absolute path, a program's or a host's name, or for ACTION_CONNECT a socket address. */
    char text[];
};

static inline uint32_t trace_record_size(uint32_t length) {
    return ((uint32_t)sizeof(struct trace_record) + length + RECORD_ALIGNMENT - 1) / RECORD_ALIGNMENT *
           RECORD_ALIGNMENT;
}

struct trace_buffer {
    struct trace_buffer_head head;
    struct {
        uint32_t slots[SECTION_SLOTS]; /* a hash table of offsets plus one */
        _Alignas(RECORD_ALIGNMENT) char records[SECTION_BYTES];
    } sections[SECTION_COUNT];
};
