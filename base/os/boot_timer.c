#include "base/os/boot_timer.h"

#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { MILLION = 1000000 };

static struct timespec timespec_of(uint64_t microseconds) {
    return (struct timespec){(time_t)(microseconds / MILLION), (long)(microseconds % MILLION * 1000)};
}

int boot_timer_create(void) { return timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK); }

/* It fails only for a descriptor that is no timer. */
void boot_timer_set(int timer, uint64_t at, uint64_t interval) {
    const struct itimerspec times = {timespec_of(interval), timespec_of(at)};
    if (timerfd_settime(timer, TFD_TIMER_ABSTIME, &times, NULL) < 0) abort();
}

uint64_t boot_timer_take(int timer) {
    uint64_t expiries = 0;
    return read(timer, &expiries, sizeof expiries) == sizeof expiries ? expiries : 0;
}
