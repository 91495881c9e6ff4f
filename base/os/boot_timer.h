/* A timerfd on CLOCK_BOOTTIME, which goes on while the machine is suspended. A loop's timers do not. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It is not set, and reading it does not block. -1 on failure. */
int boot_timer_create(void);
/* It expires at that many microseconds since the boot, and then after each `interval`, unless that is 0. */
void boot_timer_set(int timer, uint64_t at, uint64_t interval);
/* How often it has expired since it was set or last asked. */
uint64_t boot_timer_take(int timer);
