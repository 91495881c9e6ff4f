/* Reads /proc/PID files that are lines of keys and values, such as status and fdinfo. Allocates nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The number after `key`, on the first line that starts with it; or -1. */
long proc_field(pid_t pid, const char *file, const char *key, int base);
/* The same for a set of 64 bits in hexadecimal, such as signals or capabilities. */
bool proc_mask(pid_t pid, const char *file, const char *key, uint64_t *out);
