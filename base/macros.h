#pragma once

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* The struct of which `pointer` is the address of a member. */
#define CONTAINER_OF(pointer, type, member)                                                                  \
    ((type *)(void *)((char *)(pointer) - __builtin_offsetof(type, member)))
#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Expanders for vocabulary lists whose rows start with an enumerator and its token. */
#define AS_ENUM(id, ...) id,
#define AS_TOKEN(id, token, ...) [id] = (token),

/* The statuses that are aasm's own; every other one is the program's. */
enum {
    STATUS_INVALID = 1,
    STATUS_USAGE = 2,
    STATUS_NOT_WRITTEN = 122,
    STATUS_DENIALS = 123,
    STATUS_TIMED_OUT = 124,
    STATUS_REFUSED = 125,
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALLED = 128,
};
