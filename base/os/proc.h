/* Reads /proc/PID files that are lines of keys and values, such as status and fdinfo. Allocates nothing. */
#pragma once

#include <sys/types.h>

/* The number after `key`, on the first line that starts with it; or -1. */
long proc_field(pid_t pid, const char *file, const char *key, int base);
