/* The steps of a commit, written down before they are taken, so that the next command can finish them or take
 * them back. Until the mark, the project has gained only temporary files and modes. After it, every new file
 * exists under its temporary name, and only renames are left. */
#pragma once

#include "backends/changes/history/history.h"

enum step_kind {
    STEP_SWAP, /* `path` goes to its old name if `from` is set, and its new name comes there if `to` is */
    STEP_OVERWRITE, /* in place, since the file has other names or another owner; `from` and `to` have paths
                       as content */
    STEP_MODE,  /* it gets the mode of `to`, or of `from` if all is taken back. One that is 0 is left as it is
                 */
    STEP_ENTRY, /* `path` is an entry of the history with changes to adopt */
    STEP_MARK,
};

struct step {
    uint32_t kind;
    const char *path;
    struct file_state from, to;
    const char *temporary; /* a swap's old and new names start so */
};

struct journal {
    const char *path;
    int fd;
    VEC(struct step) steps;
    off_t before_mark; /* its size */
    bool has_mark;
};

MUST_USE bool journal_begin(const struct history *history, struct journal *out, struct error *err);
MUST_USE bool journal_add(struct journal *journal, struct step step, struct error *err);
const char *step_new_name(const struct step *step);

/* Marks it, and takes every step. If one fails, it takes all back. Either way the journal is then removed,
 * unless that fails too. */
MUST_USE bool journal_finish(struct journal *journal, struct error *err);
/* For one that has no mark. */
void journal_abandon(struct journal *journal);

/* One system call. */
bool journal_exists(const struct history *history);

struct recovery {
    strings notes;     /* for the user */
    bool has_finished; /* the commit is now made */
};

/* Deals with the journal of a command that was killed, under the history's lock. */
MUST_USE bool journal_recover(const struct history *history, struct recovery *out, struct error *err);
