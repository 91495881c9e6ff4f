/* A transaction has a store of held versions to itself, which starts as a copy of the project's. Its mount
 * points are in the stage, where no other run sees them; and discarding it leaves the project's as it was. */
#pragma once

#include "backends/changes/change_set.h"
#include "policy/spec.h"

struct own_store {
    const char *path, *projects; /* the two stores */
    change_set seen;             /* the versions with which it started */
};

MUST_USE bool own_store_create(struct own_store *store, struct error *err);
/* Gives the project's store what the run holds. `paths` gets their names. */
MUST_USE bool own_store_hand_over(const struct own_store *store, const struct spec *spec, strings *paths,
                                  struct error *err);
