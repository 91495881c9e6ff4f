/* A change set: paths, each with its state before and after. Contents are kept apart, as objects.h describes.
 * Paths and link texts are bytes, and need not be UTF-8. */
#pragma once

#include "backends/changes/file_state.h"

/* An owner or group that is left to the kernel, as for chown. */
#define ANY_OWNER UINT32_MAX

struct change {
    const char *path;
    const char *top; /* the tree that was compared to find it: `path`, or a directory above */
    const char *run_id;
    struct file_state before, after;
    uint32_t uid, gid;  /* for a file that it creates */
    uint32_t order;     /* among the changes of one path; the latest has the highest */
    bool superseded;    /* a later change of the path was made by a run that had not seen this one */
    bool keeps_content; /* in the history: only the mode of a file differs */
    bool is_mixed;      /* in the history: the host changed the path too, while the run was going on */
    bool dropped;       /* for change_set_settle; never stored */
};

/* Sorted by path_compare, and then by `order`. */
typedef VEC(struct change) change_set;

/* Removes the dropped changes, and sorts the rest. */
void change_set_settle(change_set *set);
/* The latest change of `path`, or NULL. */
struct change *change_set_find(const change_set *set, const char *path);
/* Whether it only makes or removes a directory, which the changes beneath it in `set` imply. */
bool change_is_implied(const change_set *set, const struct change *change);
/* "added", "modified" or "deleted". */
const char *change_verb(const struct change *change);
/* Adds to `selected` the directories that `all` makes and that it needs, and settles it. */
void change_set_add_new_directories(const change_set *all, change_set *selected);
/* After some changes have been marked as dropped: a new directory goes with the last change in it, and a
 * removed one stays if anything in it does. */
void change_set_settle_directories(change_set *set);
/* Whether `path` is at or beneath one of `paths`, or there are none. Notes which in `matched`. */
bool paths_select(const strings *paths, bool *matched, const char *path);
/* Adds the digests of the objects that it refers to. */
void change_set_list_objects(const change_set *set, strings *digests);

/* A stored_layout for a change_set. */
void code_change_set(struct codec *codec, void *value);
