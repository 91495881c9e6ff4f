/* The directory of one run that has no mount namespace: its home, its TMPDIR, and the files that we give it.
 */
#pragma once

#include "base/format/codec.h"
#include "policy/spec.h"

struct rundir {
    const char *parent; /* holds that of each of this user's runs */
    const char *path, *home, *tmp;
    struct account account;
    int fd; /* locked for as long as the run lasts; -1 until it is made */
};

/* The parent, as a real path; or NULL if there is nowhere to write. Creates nothing. */
const char *rundir_find_parent(void);
MUST_USE bool rundir_name(const char *parent, const struct account *account, struct rundir *out,
                          struct error *err);
/* Also sweeps up what killed runs have left. */
MUST_USE bool rundir_create(struct rundir *rundir, struct error *err);
/* These take a path in the scratch, make the directories on the way, and leave alone what is there already.
 */
MUST_USE bool rundir_add_file(const struct rundir *rundir, const char *path, struct bytes content,
                              struct error *err);
MUST_USE bool rundir_add_link(const struct rundir *rundir, const char *path, const char *target,
                              struct error *err);
void rundir_remove(struct rundir *rundir);
