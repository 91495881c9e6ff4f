/* LeakSanitizer finds a program's memory through /proc/self. If it cannot read that, it reports no leak and
 * lets the program succeed. That is so where no file mediator runs, or if the policy denies /proc. */
#include "base/os/raw_syscall.h"
#include "shim/shim.h"

#include <sys/syscall.h>
#include <unistd.h>

extern void leak_sanitizer(void) __asm__("__lsan_do_leak_check") __attribute__((weak, visibility("default")));

static bool turns_it_off(const char *options) {
    static const char option[] = "detect_leaks=";
    for (; options && *options; options++) {
        size_t same = 0;
        while (option[same] && options[same] == option[same]) same++;
        if (!option[same] && (options[same] == '0' || options[same] == 'f' || options[same] == 'n'))
            return true;
    }
    return false;
}

__attribute__((constructor)) static void end_if_leaks_would_be_missed(void) {
    static const char line[] =
        "aasm: LeakSanitizer cannot read /proc/self here, and would miss every leak; to "
        "allow it: --read /proc, or set LSAN_OPTIONS=detect_leaks=0\n";
    if (!leak_sanitizer) return;
    long fd = raw_syscall(SYS_openat, AT_FDCWD, (long)"/proc/self/maps", O_RDONLY | O_CLOEXEC, 0, 0);
    if (fd >= 0) raw_syscall(SYS_close, fd, 0, 0, 0, 0);
    if (fd != -EACCES && fd != -ENOENT) return;
    if (turns_it_off(find_variable("LSAN_OPTIONS=")) || turns_it_off(find_variable("ASAN_OPTIONS="))) return;
    raw_syscall(SYS_write, STDERR_FILENO, (long)line, sizeof line - 1, 0, 0);
    raw_syscall(SYS_exit_group, 1, 0, 0, 0, 0);
}
