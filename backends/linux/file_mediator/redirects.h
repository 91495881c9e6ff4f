/* With no mounts, the run's own /tmp, /var/tmp, /dev/shm and user database lie in its rundir, and the
 * mediator leads their paths there. No control depends on this: Landlock keeps the host's from the program
 * anyway. */
#pragma once

#include "backends/linux/file_mediator/call.h"

/* The first place at which a path enters a redirected one, or leaves one for a grant, if no symlink lies on
 * its way. */
struct crossing {
    const struct redirect *redirect; /* NULL if there is none */
    const char *instead;             /* its `to`; or its `from`, for an entry that stays the host's */
    size_t length;                   /* of the part of `path` that `instead` replaces */
};

/* Looks only at the text. `start` is the real path that a relative `path` starts from. Unless `at_end`, a
 * path that names a redirected one and goes no further does not count. */
struct crossing redirects_find(const char *start, const char *path, bool at_end);
/* Makes what `to` names, if that is yet to be done. False if the host's file is to be used after all. */
bool redirects_prepare(const struct redirect *redirect);
/* The path by which the program knows a real one; NULL if that is the same. */
const char *redirects_reverse(const char *path);
/* The same, but only for a file that stands in for one of the host's. */
const char *redirects_original_file(const char *path);

/* Notes a call whose paths have been resolved. */
void redirects_note(const struct call *call);
/* Whether the program has opened, entered or changed a private directory. Until then they are empty. */
bool redirects_in_use(void);

/* For a call that only the kernel can make: returns REDIRECT_ERRNO, and reports the call when the run ends.
 */
int redirects_refuse(const struct call *call, const char *real_path);
/* The shim is about to make the call again, so there is nothing to report. */
void redirects_withdraw(const char *real_path);
void redirects_report(void);
