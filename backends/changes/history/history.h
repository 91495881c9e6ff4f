/* What runs, undos and applies have changed in projects, and what transactions hold for them. STATE/changes
 * has:
 *
 *   KEY-TIME-ID/         an entry; KEY stands for its project. Whoever fills it holds a lock on it
 *     log                while the run is going on; see base/format/change_log.h
 *     staged/            says that the log is of a stage
 *     git                a symlink to the git directory outside the project that the log covers too
 *     project            a symlink to the identity of the project's directory, followed by its path
 *     changes            once it is complete
 *     changes.next       what a commit will make of that
 *     objects/           contents, by number
 *     bytes              a symlink to their total size; only for an entry that may be pruned
 *   KEY.commit           the journal of a commit that is under way
 *   KEY.lock             held by each command that works on the project's entries
 *   KEY.unmapped         says that a stage has to list the project's directories, for other users' sake
 *   KEY.unchanged        a symlink to the id of the latest undoable run that changed nothing
 */
#pragma once

#include "backends/changes/change_set.h"

enum { HISTORY_DAYS = 14 };

#define HISTORY_KINDS(X)                                                                                     \
    X(HISTORY_RUN, "run") X(HISTORY_STAGED, "staged") X(HISTORY_APPLY, "apply") X(HISTORY_UNDO, "undo")
enum history_kind { HISTORY_KINDS(AS_ENUM) HISTORY_KIND_COUNT };

/* One project's entries. */
struct history {
    const char *state, *project; /* real paths */
    const char *prefix;          /* STATE/changes/KEY */
    const char *identity;        /* of the project, if a stage is going to cover that; or NULL */
};

/* In its changes, a regular file's `content` names an object; it is "" if the content was not kept. */
struct history_entry {
    const char *path, *id;
    uint32_t kind;
    const char *undone;      /* for an undo: the id that it took back; or "" */
    uint32_t is_partial;     /* it took back only a part of that */
    strings protected;       /* for staged changes: the paths beneath which they need approval */
    struct timespec started; /* for those too: when their transaction did */
    change_set changes;
};
typedef VEC(struct history_entry) history_entries;

struct history history_of(const char *state, const char *project);
/* Waits for KEY.lock. Returns its descriptor, or -1. */
int history_lock(const struct history *history, struct error *err);
/* Oldest first, with only `path` and `id`. */
history_entries history_list(const struct history *history);
/* The same for every project. */
history_entries history_list_all(const struct history *history);
/* What a directory keeps when it is renamed, and no later one has. NULL if its file system cannot tell. */
const char *history_identify(const char *directory);
/* Without this note, the entry at `path` does not follow its project when that is renamed. */
void history_note_project(const char *path, const char *project, const char *identity);
/* Its `path` and `id` are set. Returns a descriptor that holds its lock, or -1. */
int history_create(const struct history *history, const char *id, struct history_entry *out,
                   struct error *err);
/* A descriptor that holds its lock; -1, with EWOULDBLOCK, while it is being filled. */
int history_claim(const struct history_entry *entry);
/* `err->errnum` is ENOENT if it is not complete. */
MUST_USE bool history_read(struct history_entry *entry, struct error *err);
/* Writes `changes.next`, which history_adopt then makes the entry's, and history_abandon removes. Either
 * removes an entry that is left with no change. */
MUST_USE bool history_propose(const struct history_entry *entry, struct error *err);
MUST_USE bool history_adopt(const char *path, struct error *err);
void history_abandon(const char *path);
void history_drop_unused_objects(const struct history_entry *entry);
void history_remove(const char *path);
/* These two need only its path. The time is in microseconds. */
bool history_is_staged(const struct history_entry *entry);
uint64_t history_time(const struct history_entry *entry);
bool history_protects(const struct history_entry *entry, const char *path);
const char *history_object(const struct history_entry *entry, const char *name);

/* Removes the entries of all projects that are older than HISTORY_DAYS, and then the oldest until the rest
 * fit in `budget`. Staged changes stay, and so does the entry at `spared`. */
void history_prune(const struct history *history, uint64_t budget, const char *spared);
