/* The directory of one run that has no mount namespace: its home, its TMPDIR, and the files that we give it.
 */
#pragma once

#include "base/format/codec.h"
#include "policy/spec.h"

struct scratch {
    const char *parent; /* holds that of each of this user's runs */
    const char *path, *home, *tmp;
    struct account account;
    int fd; /* locked for as long as the run lasts; -1 until it is made */
};

/* The parent, as a real path; or NULL if there is nowhere to write. Creates nothing. */
const char *scratch_find_parent(void);
MUST_USE bool scratch_name(const char *parent, const struct account *account, struct scratch *out,
                           struct error *err);
/* Also sweeps up what killed runs have left. */
MUST_USE bool scratch_create(struct scratch *scratch, struct error *err);
/* These take a path in the scratch, make the directories on the way, and leave alone what is there already.
 */
MUST_USE bool scratch_add_file(const struct scratch *scratch, const char *path, struct bytes content,
                               struct error *err);
MUST_USE bool scratch_add_link(const struct scratch *scratch, const char *path, const char *target,
                               struct error *err);
void scratch_remove(struct scratch *scratch);
