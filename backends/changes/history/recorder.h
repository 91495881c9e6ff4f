/* The supervisor's side of recording what a run changes in its project. The entry is made at the first
 * change, so a run pays nothing at its start. */
#pragma once

#include "backends/changes/history/history.h"
#include "base/format/change_log.h"
#include "policy/spec.h"

struct change_recorder {
    const struct recording_spec *spec;
    struct history history;
    const char *run_id;
    struct history_entry entry; /* its path is NULL until there is one */
    int lock, log;
    uint32_t objects;
    uint64_t saved_bytes;
};

struct change_recorder *recorder_for_changes(const struct spec *spec);
/* Before the program starts, for one of its descriptors. It saves a file of the project that this can write.
 */
MUST_USE bool change_recorder_inherit(struct change_recorder *recorder, int fd, struct error *err);
/* The same in steps, for a program that aasm exec starts: reserve, change_recorder_save, log, and once the
 * program has ended, release. */
struct inherited_change {
    const char *path; /* NULL if there is nothing to save */
    struct file_mark mark;
    uint32_t object;
    bool is_long;
};
MUST_USE bool change_recorder_reserve_inherited(struct change_recorder *recorder, int fd,
                                                struct inherited_change *out, struct error *err);
MUST_USE bool change_recorder_log_inherited(const struct change_recorder *recorder,
                                            const struct inherited_change *change, struct error *err);
void change_recorder_release_inherited(const struct change_recorder *recorder,
                                       const struct inherited_change *change);
/* The log to append to, which stays the recorder's; or -1. */
int change_recorder_log(struct change_recorder *recorder, struct error *err);

/* A file's content is saved in two steps, so that another process can take the second if `*is_long`. For
 * SAVE_UNSHARE,
 * `*object` is given. Errors name the cure. */
MUST_USE bool change_recorder_reserve(struct change_recorder *recorder, const char *path,
                                      enum save_method method, uint32_t *object, bool *is_long,
                                      struct error *err);
MUST_USE bool change_recorder_save(const struct change_recorder *recorder, const char *path,
                                   enum save_method method, uint32_t object, struct error *err);

/* Once nothing of the sandbox runs: sets the changes of `entry`, if there is one. */
MUST_USE bool change_recorder_collect(struct change_recorder *recorder, struct error *err);
/* Stores those, and prunes the history. With none, it removes the entry. */
MUST_USE bool change_recorder_close(struct change_recorder *recorder, struct error *err);
/* The same for the entry of a run that was killed, which the caller has claimed. */
MUST_USE bool change_recorder_recover(const struct history *history, struct history_entry *entry,
                                      struct error *err);
