/* A project's store of held versions, while it is locked. It exists only as long as it has something in it.
 *
 *   changes          the held versions, as a change set
 *   objects/         their contents
 *   placeholders     those that are on the host
 *   runs/ID/         a run, which holds a lock on this directory while it is going on
 *   runs/ID/KEY/     one of its views
 *   unheld/NAME/     a view that could not be held, moved here whole
 */
#pragma once

#include "backends/changes/view.h"

struct held_store {
    const char *path;
    int fd; /* holds the lock; -1 if there is no store, which then reads as empty */
    int objects;
    change_set changes;
    placeholder_list placeholders;
};

void held_store_close(struct held_store *store);
#define SCOPED_STORE(name)                                                                                   \
    __attribute__((cleanup(held_store_close))) struct held_store name = {.fd = -1, .objects = -1}

/* Waits for the lock. If there is no store and `create` is false, that is one system call. */
MUST_USE bool held_store_open(const char *path, bool create, struct held_store *store, struct error *err);
/* Settles `changes`, and writes them. */
MUST_USE bool held_store_save(struct held_store *store, struct error *err);
/* Removes the placeholders and objects that nothing needs, and the store itself if that leaves it empty. */
MUST_USE bool held_store_tidy(struct held_store *store, struct error *err);

/* What a directory of the store has, as paths in the store. */
MUST_USE bool held_store_list(const struct held_store *store, const char *directory, strings *out,
                              struct error *err);
/* The held versions that later runs see. */
change_set held_store_applicable(const struct held_store *store);
