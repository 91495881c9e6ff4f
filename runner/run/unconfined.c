#include "runner/run/unconfined.h"

#include "runner/log.h"

#include <errno.h>
#include <unistd.h>

const char *unconfined_objection(const struct policy *policy, const struct spec *spec) {
    if (policy->has_system_tier)
        return text_format("--isolation none: the system policy %s applies to every run",
                           policy->sources.items[0]);
    if (spec->leases) return "--isolation none cannot honour authority.leases; drop one of them";
    if (spec->invocation.account.switched) return "--isolation none cannot honour --user; drop one of them";
    if (spec->invocation.fail_on_denial)
        return "--isolation none refuses nothing, so --fail-on-denial would always pass; drop one of them";
    if (spec->boundaries != ~0U || spec->minimum_failure.stated || spec->minimum_support.stated)
        return "--isolation none cannot meet the policy's isolation section; drop one of them";
    EACH (requirement, &spec->requirements) {
        enum control control = requirement->control;
        if (requirement->scope == SCOPE_LIMIT || control == CONTROL_EGRESS_BROKER ||
            control == CONTROL_OTHER_PROXY || control == CONTROL_CREDENTIAL_BROKER ||
            control == CONTROL_BROKERED || control == CONTROL_TRANSACTION)
            return text_format("--isolation none cannot honour %s; drop one of them",
                               control_info[control].name);
    }
    return NULL;
}

int unconfined_exec(const struct spec *spec) {
    strings argv = spec->invocation.argv;
    PUSH(&argv, NULL);
    EACH (entry, &spec->environment)
        if (!text_after(*entry, "HOME=") && putenv((char *)*entry) != 0) arena_exhausted();
    if (chdir(spec->workdir.path) < 0) {
        log_line("error: cannot enter %s: %s", spec->workdir.path, strerror(errno));
        return STATUS_REFUSED;
    }
    execvp(argv.items[0], (char *const *)argv.items);
    int failure = errno;
    log_line("error: cannot run %s: %s", argv.items[0], strerror(failure));
    return failure == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}
