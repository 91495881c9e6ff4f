/* What differs when the caller is a guest's file server. That sees the sandbox's root through read-only
 * mounts, at a path of its own, so every change is made here. */
#pragma once

#include "backends/linux/file_mediator/call.h"
#include "backends/linux/file_mediator/mediator.h"

static inline bool serves_guest(void) { return file_mediator.plan->guard.file_server; }

/* Before a handler: gives the call our ids, and applies the rights that Landlock would. Returns 0 or an
 * errno. */
int guest_admit(struct call *call);
/* After it. A change never continues, since the server holds descriptors of our writable mounts. */
int guest_result(const struct call *call, int result);
/* virtiofsd keeps the first descriptor that it had of a file, also after a link and an unlink, or after a
 * checked file was installed as a copy. Returns the name that the file with that old name went to, or NULL.
 */
const char *guest_new_name(const char *old_name, const struct stat *status);
/* As reopen_fd, for a write that has been admitted. */
int guest_reopen(const struct target *target, int flags);
/* Whether an open only stands for a lookup, so that its refusal is no decision about the job. */
bool guest_only_looks(const struct call *call);
