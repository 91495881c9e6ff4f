/* aasm undo */
#include "backends/changes/history/check.h"
#include "backends/changes/tally.h"
#include "base/format/json_write.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/review.h"
#include "runner/context.h"
#include "runner/receipts/latest.h"

static change_set to_take_back(struct review *review, const struct history_entry *entry) {
    const change_set all = changes_reversed(entry);
    return review_select(review, &all);
}

static bool has_any_left(struct review *review, const struct history_entry *entry) {
    change_set set = to_take_back(review, entry);
    changes_check(&review->history, entry, &set, NULL, &(struct error){0});
    EACH (change, &set)
        if (!change->dropped) return true;
    return false;
}

/* After an undo of some paths, another goes on with the rest of that run before it would take the first back.
 */
static void choose_after_partial_undo(struct review *review) {
    const struct history_entry *undo = review->entry;
    struct history_entry *run =
        !review->run_id && undo->is_partial ? review_find_made(review, undo->undone) : NULL;
    if (run && has_any_left(review, run)) review->entry = run;
    memset(review->matched, 0, review->paths.count * sizeof(bool));
}

/* The id of the last run before it whose changes have not been taken back; or NULL. */
static const char *run_before(struct review *review, const struct history_entry *run) {
    strings taken_back = {0};
    for (size_t i = (size_t)(run - review->entries.items); i-- > 0;) {
        const struct history_entry *entry = review_find_made(review, review->entries.items[i].id);
        if (!entry || strings_contain(&taken_back, entry->id)) continue;
        if (entry->kind != HISTORY_UNDO) return entry->id;
        if (!entry->is_partial) PUSH(&taken_back, entry->undone);
    }
    return NULL;
}

static void report(struct review *review, const struct history_entry *result, bool has_conflicts) {
    const struct history_entry *undone = review_find_made(review, result->undone);
    const char *what =
        text_format("%s %.8s", undone && undone->kind == HISTORY_UNDO ? "undo" : "run", result->undone);
    review_add_changes(review, "undone", "", &result->changes);
    json_set(review->json, "undo_id", json_new_text(result->changes.count ? result->id : NULL));
    review->text = (struct buffer){0};
    if (result->changes.count)
        buffer_printf(
            &review->text, "Took back %s%s. That changed %s.\nTo take this back in turn: aasm undo %.8s\n",
            result->is_partial ? "a part of " : "", what, tally_of_run(&result->changes), result->id);
    else
        buffer_printf(&review->text, "Nothing of %s is left to undo%s%s.\n", what,
                      review->paths.count ? " there" : "", has_conflicts ? " but the conflicts" : "");
    const char *earlier =
        undone && undone->kind != HISTORY_UNDO && !result->is_partial ? run_before(review, undone) : NULL;
    if (earlier) buffer_printf(&review->text, "To take back the run before it: aasm undo %.8s\n", earlier);
}

/* Later runs go on seeing them. */
static void mention_held(struct review *review, const char *start) {
    const strings ids = held_run_ids(review->store);
    EACH (id, &ids)
        if (*start && text_after(*id, start))
            PUSH(&review->notes,
                 text_format(
                     "what that run wrote to protected paths is still held; to drop it: aasm discard %.8s",
                     *id));
}

static bool undo(struct review *review, struct error *err) {
    struct identity identity = {0};
    if (!review->entry) {
        mention_held(review, review->run_id ? review->run_id : latest_run_id(&review->options.host_env));
        review_add_changes(review, "undone", "", &(change_set){0});
        buffer_printf(&review->text, "%s changed nothing.\n", review->run_id ? "That run" : "The latest run");
        return true;
    }
    /* Whoever repeats an undo that was killed does not mean to take it back. */
    if (review->has_finished_commit && !review->run_id && review->entry->kind == HISTORY_UNDO) {
        report(review, review->entry, false);
        return true;
    }
    choose_after_partial_undo(review);
    struct commit commit = {&review->history, review->entry, to_take_back(review, review->entry),
                            .skips_conflicts = review->options.skip_conflicts};
    if (!review_check_paths(review, err) || !context_mint_identity(&identity, false, err)) return false;
    commit.result = (struct history_entry){.id = identity.session_id,
                                           .kind = HISTORY_UNDO,
                                           .undone = review->entry->id,
                                           .is_partial = review->paths.count || commit.skips_conflicts};
    if (!commit_changes(&commit, err)) return false;
    review_add_conflicts(review, &commit.changes, commit.conflicts);
    if (commit.conflict_count && !commit.skips_conflicts)
        return error_set(err, 0,
                         "nothing was undone; name the other paths after --, or add --skip-conflicts");
    report(review, &commit.result, commit.conflict_count);
    mention_held(review, commit.result.undone);
    return true;
}

int command_undo(char **arguments) {
    static const struct verb verb = {"undo",
                                     "Takes back what a run did to the project. If you have changed one of "
                                     "its paths since, it changes nothing and exits 1. With no RUN_ID it "
                                     "takes the latest run, or the undo that followed that.",
                                     FOR_UNDO, WANTS_MADE, undo};
    return review_run(&verb, arguments);
}
