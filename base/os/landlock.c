#include "base/os/landlock.h"

#include <errno.h>

int landlock_closed_ruleset(struct error *err) {
    int abi = landlock_abi();
    if (abi < ABI_REFER) {
        error_set(err, 0, "Landlock ABI 2 is missing; use Linux 5.19 or later, with Landlock turned on");
        return -1;
    }
    const struct landlock_ruleset handled = landlock_handle_all((uint32_t)abi);
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0) error_set(err, errno, "Landlock");
    return ruleset;
}
