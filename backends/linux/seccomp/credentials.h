/* A thread's ids, groups and capabilities, as in credentials(7). A mediator takes on those of its caller.
 * Every change is for the calling thread alone, and for the threads that it then starts. */
#pragma once

#include "base/macros.h"

#include <linux/capability.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define CAPABILITY_BIT(capability) (UINT64_C(1) << (capability))

/* In the order of /proc/PID/status. */
enum { ID_REAL, ID_EFFECTIVE, ID_SAVED, ID_FILES, ID_COUNT };

struct credentials {
    uid_t uid[ID_COUNT];
    gid_t gid[ID_COUNT];
    gid_t *groups; /* in the current arena */
    size_t group_count;
    uint64_t effective, permitted, inheritable;
};

MUST_USE bool credentials_own(struct credentials *out);
/* From the text of /proc/PID/status. */
MUST_USE bool credentials_parse(const char *status, struct credentials *out);
MUST_USE bool credentials_read(pid_t thread, struct credentials *out);
/* Whether its real, effective and saved ids differ. Only CAP_SYS_PTRACE gives access to such a thread. */
bool credentials_are_mixed(const struct credentials *credentials);

/* Takes on all but the saved ids and the permitted and inheritable sets, which are the way back. After a
 * failure the thread may have any of the old and the new. */
MUST_USE bool credentials_assume(const struct credentials *wanted);
/* The same, but the process exits if it fails. */
void credentials_restore(const struct credentials *own);
/* What ptrace(2)'s access check asks of whoever would read that thread's memory or descriptors. */
struct credentials credentials_of_inspector(const struct credentials *target);
/* Takes on the real user id of a process, which lets us signal it without CAP_KILL. False if it is gone. */
MUST_USE bool credentials_assume_owner_of(pid_t process);
/* Sets the effective, permitted and inheritable sets. */
MUST_USE bool credentials_set_capabilities(const struct credentials *wanted);

/* Whether a thread that holds `kept` can become a user whom another that holds the same cannot signal. */
static inline bool capabilities_outrun_signals(uint64_t kept) {
    return kept & CAPABILITY_BIT(CAP_SETUID) && !(kept & CAPABILITY_BIT(CAP_KILL));
}
