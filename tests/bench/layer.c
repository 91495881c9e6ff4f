/* layer landlock|seccomp PROGRAM...: runs a program under one of the kernel's controls and nothing else of
 * aasm's, to time that control. */
#include "backends/linux/seccomp/built_in.h"
#include "base/fd.h"
#include "base/os/landlock.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>

static bool allow(int ruleset, const char *path, uint64_t rights) {
    SCOPED_FD fd = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_rule rule = {rights, fd};
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_PATH_RULE, &rule, 0) == 0;
}

/* The least that a job needs: it reads the system and its home, and writes its directory and /tmp. */
static bool apply_landlock(void) {
    int abi = landlock_abi();
    struct landlock_ruleset handled = landlock_handle_all((uint32_t)abi);
    SCOPED_FD ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    uint64_t writing = RIGHTS_WRITE & handled.handled_files;
    const char *home = getenv("HOME");
    return home && allow(ruleset, "/usr", RIGHTS_READ) && allow(ruleset, "/etc", RIGHTS_READ) &&
           allow(ruleset, "/proc", RIGHTS_READ) && allow(ruleset, home, RIGHTS_READ) &&
           allow(ruleset, "/dev/null", RIGHTS_DEVICE & handled.handled_files) &&
           allow(ruleset, "/dev/urandom", RIGHT_READ_FILE) && allow(ruleset, "/tmp", writing) &&
           allow(ruleset, ".", writing) && syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
}

static bool apply_seccomp(void) {
    struct bytes code = built_in_filter(0);
    struct sock_fprog program = {(unsigned short)(code.length / sizeof(struct sock_filter)),
                                 memcpy(arena_alloc(code.length, 1), code.data, code.length)};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0;
}

int main(int argc, char **argv) {
    bool landlock = argc > 2 && text_equal(argv[1], "landlock");
    if (!landlock && (argc < 3 || !text_equal(argv[1], "seccomp"))) {
        fputs("usage: layer landlock|seccomp PROGRAM [ARG...]\n", stderr);
        return STATUS_USAGE;
    }
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && (landlock ? apply_landlock() : apply_seccomp()))
        execv(argv[2], argv + 2);
    perror(argv[1]);
    return STATUS_REFUSED;
}
