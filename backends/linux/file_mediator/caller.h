/* The thread that made a call. These leave the cause of a failure in errno. */
#pragma once

#include "backends/linux/file_mediator/call.h"

MUST_USE bool caller_read(const struct call *call, uint64_t address, void *out, size_t length);
MUST_USE bool caller_write(const struct call *call, uint64_t address, const void *data, size_t length);
/* Of fewer than PATH_MAX bytes. NULL on failure. */
const char *caller_string(const struct call *call, uint64_t address);
/* The name of one of its entries in procfs, relative to the top. */
const char *caller_entry(const struct call *call, const char *name);
/* The same for one of its descriptors, or for AT_FDCWD. */
const char *caller_descriptor_entry(const struct call *call, int number);

/* Whether that is one of its descriptors, and not an O_PATH one. */
bool caller_has_open(const struct call *call, int number);
/* False only if it is known to have reached RLIMIT_NOFILE. */
bool caller_has_free_descriptor(const struct call *call);
/* Whether a signal has woken it, which it will handle once it is answered. */
bool caller_is_interrupted(const struct call *call);
/* Whether it neither blocks, ignores nor catches the signal. */
bool caller_would_die_of(const struct call *call, int signal);

/* The text of its /proc/PID/status, or "". */
const char *caller_status(const struct call *call);

/* These are -1 on failure. */
pid_t caller_process(const struct call *call);
pid_t caller_parent(const struct call *call);
/* Makes its umask ours, and returns that. */
int caller_adopt_umask(const struct call *call);

/* The path of its executable, or "". */
const char *caller_program(const struct call *call);
/* Whether its executable has one of git's names. Any program can, so no right may depend on it. */
bool caller_is_git(const struct call *call);
