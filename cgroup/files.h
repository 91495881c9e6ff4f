/* A group's interface files. Nothing here allocates, so it can be called for as long as a run lasts. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stdint.h>

#define CONTROLLERS(X) X(CONTROLLER_MEMORY, "memory") X(CONTROLLER_PIDS, "pids") X(CONTROLLER_CPU, "cpu")
enum controller { CONTROLLERS(AS_ENUM) CONTROLLER_COUNT };
extern const char *const controller_tokens[];

/* A set of controllers is a bit mask. */
static inline unsigned controller_bit(enum controller controller) { return 1U << controller; }

/* 0 means no limit. */
struct group_limits {
    uint64_t memory_bytes, pids, milli_cpus;
};

enum { GROUP_FILE_BYTES = 4096 };

/* These leave the cause in errno. Reading stops at the size of `out`. */
MUST_USE bool group_file_read(int group, const char *name, char out[GROUP_FILE_BYTES]);
MUST_USE bool group_file_write(int group, const char *name, const char *text);
/* The number after `key` in a file of such pairs, or with no key the file's only number. */
MUST_USE bool group_file_number(int group, const char *name, const char *key, uint64_t *out);
/* The controllers that the file lists; none if it cannot be read. */
unsigned group_file_controllers(int group, const char *name);
/* The limits set on this group, not on its ancestors. The CPU limit is rounded down, unless `up`. */
struct group_limits group_file_limits(int group, bool up);
