#pragma once

#include <stdint.h>
#include <time.h>

/* Milliseconds since the boot, which go on while the machine is suspended. */
static inline int64_t clock_boot_milliseconds(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Milliseconds on the monotonic clock. */
static inline int64_t clock_milliseconds(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
