/* A delegated subtree, which several runs may share. Whoever changes it holds its lock. */
#pragma once

#include "base/error.h"

/* The child group to which the subtree's own processes are moved. The kernel enables controllers only for the
 * children of a group that has no process. */
#define SUBTREE_LEAF "aasm-others"
/* Each run holds a lock on its group for as long as it lives. */
#define SUBTREE_RUN_PREFIX "aasm-run-"

MUST_USE bool subtree_lock(int subtree, struct error *err);
void subtree_unlock(int subtree);
/* Makes `controllers` available to the subtree's children. */
MUST_USE bool subtree_enable(int subtree, unsigned controllers, struct error *err);
/* Removes the groups of runs that are gone. If no run is left, it also undoes the move to the leaf. */
void subtree_tidy(int subtree);
/* Kills what is in a group, and removes it. */
bool subtree_remove(int subtree, const char *name);
