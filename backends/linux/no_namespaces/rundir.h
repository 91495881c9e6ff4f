/* The directory of a run that has no mount namespace: its home, its TMPDIR, and generated files. */
#pragma once

#include "base/format/codec.h"
#include "policy/spec.h"

struct rundir {
    const char *parent; /* holds the rundirs of all of this user's runs */
    const char *path, *home, *tmp;
    const char *private; /* holds what stands in for /tmp and the like */
    struct account account;
    int fd;              /* locked for as long as the run lasts; -1 until it is made */
    bool has_many_users; /* the program can change its user, so what is made for it is open to all */
};

/* The parent, as a real path; or NULL if there is nowhere to write. Creates nothing. */
const char *rundir_find_parent(void);
/* The name depends only on the working directory, since tools record paths that lie in the home. */
struct rundir rundir_name(const char *parent, const char *workdir, const struct account *account);
/* While another run has the name, it takes the first free one of NAME-2, NAME-3 and so on, and changes the
 * paths to match. Also removes the rundirs that killed runs have left. */
MUST_USE bool rundir_create(struct rundir *rundir, struct error *err);
/* These take a path in the rundir, create its parents, and leave an existing entry alone. */
MUST_USE bool rundir_add_file(const struct rundir *rundir, const char *path, struct bytes content,
                              struct error *err);
MUST_USE bool rundir_add_link(const struct rundir *rundir, const char *path, const char *target,
                              struct error *err);
/* With many users, sets the mode of an entry. `name` is relative to the rundir. */
MUST_USE bool rundir_share(const struct rundir *rundir, const char *name, mode_t mode);
void rundir_remove(struct rundir *rundir);
