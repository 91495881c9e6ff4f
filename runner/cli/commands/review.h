/* What aasm diff, apply, discard and undo share. Each works on the project's held versions, and on one entry
 * of its history. Nothing is printed while those are locked, since a reader such as a pager may take its
 * time. */
#pragma once

#include "backends/changes/held_review.h"
#include "backends/changes/history/commit.h"
#include "runner/cli/commands/diff_output.h"
#include "runner/cli/options.h"

/* Which entries of the history a command is about. */
enum wanted { WANTS_ANY, WANTS_STAGED, WANTS_MADE };

struct review {
    struct options options;
    const char *run_id; /* as it was given; or NULL */
    strings paths;
    bool *matched; /* for each path, whether it has selected something */
    struct history history;
    history_entries entries;
    bool has_finished_commit; /* of a command that was killed */

    struct history_entry *entry; /* or NULL */
    struct held_store *store;
    struct held_selection held;

    struct json_object *json;
    struct buffer text;
    strings notes; /* for stderr */
};

struct verb {
    const char *name, *usage;
    unsigned audience;
    enum wanted wanted;
    bool (*run)(struct review *review, struct error *err);
};

/* review.c */
int review_run(const struct verb *verb, char **arguments);
const char *review_name(const struct review *review, const char *path);
/* Those of `set` at or beneath the paths, with the new directories that they need. */
change_set review_select(struct review *review, const change_set *set);
/* After that: false if a path has selected nothing. */
MUST_USE bool review_check_paths(const struct review *review, struct error *err);
void review_add_unheld(struct review *review, const char *fate);
/* Each adds to the JSON's list `key`, and to the text or the notes. */
void review_add_changes(struct review *review, const char *key, const char *word, const change_set *set);
/* Protected paths are all named, however many there are. */
void review_add_held(struct review *review, const char *key, const char *word, const change_set *set);
void review_add_conflicts(struct review *review, const change_set *set, const enum conflict *conflicts);

/* review_entry.c. Sets `entries` and `entry`, and the whole id of a run that only holds versions in
 * `*held_id`. */
MUST_USE bool review_choose_entry(struct review *review, enum wanted wanted, const char **held_id,
                                  struct error *err);
/* Whether it is the latest undoable run to have changed nothing. The start of an id will do. */
bool review_changed_nothing(const struct review *review, const char *start);
/* The latest entry with that whole id that is not staged, read; or NULL. */
struct history_entry *review_find_made(struct review *review, const char *id);

/* shown_changes.c: the selected changes of `entry`, ready to print. */
MUST_USE bool review_show_entry(struct review *review, struct diff *out, struct error *err);
