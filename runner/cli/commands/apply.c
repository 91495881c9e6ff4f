/* aasm apply | discard */
#include "backends/changes/history/git_directories.h"
#include "backends/changes/history/parts.h"
#include "base/fd.h"
#include "base/path.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/review.h"

static bool needs_approval(const struct review *review, const change_set *staged) {
    EACH (change, staged)
        if (history_protects(review->entry, change->path)) return true;
    return review->held.changes.count;
}

/* A version that a later one replaces stops nothing. */
static bool held_has_conflict(const struct held_selection *held) {
    for (size_t i = 0; i < held->changes.count; i++)
        if (held->conflicts[i] && held->conflicts[i] != CONFLICT_SUPERSEDED) return true;
    return false;
}

static bool refuse_conflicts(struct error *err) {
    return error_set(err, 0,
                     "nothing was applied; drop each conflict with aasm discard -- PATH, name the other "
                     "paths after --, or add --skip-conflicts");
}

/* Without --protected, what other runs hold does not stand in the way of a transaction. */
static void leave_other_runs_held(struct review *review) {
    struct held_selection *held = &review->held;
    size_t kept = 0;
    for (size_t i = 0; i < held->changes.count; i++) {
        if (!text_equal(held->changes.items[i].run_id, review->entry->id)) continue;
        held->conflicts[kept] = held->conflicts[i];
        held->changes.items[kept++] = held->changes.items[i];
    }
    held->changes.count = kept;
}

/* Only for a run that can be undone. It comes before the writing, since an undo passes over what the project
 * never got. */
static bool keep_held_of_run(struct review *review, const char *id, bool is_transaction, struct error *err) {
    const struct held_selection *held = &review->held;
    const struct history_entry *made = review_find_made(review, id);
    struct history_entry entry = made ? *made : (struct history_entry){0};
    if (!made && !is_transaction && !review_changed_nothing(review, id)) return true;
    SCOPED_FD lock = made ? -1 : history_create(&review->history, id, &entry, err);
    if (!made && lock < 0) return false;
    if (!made) entry.kind = HISTORY_APPLY;
    bool kept = true;
    for (size_t i = 0; kept && i < held->changes.count; i++) {
        const struct change *change = &held->changes.items[i];
        if (!held->conflicts[i] && text_equal(change->run_id, id) &&
            path_within(change->path, review->history.project))
            kept = parts_add_held(&entry, change, path_join(review->store->path, "objects"), err);
    }
    if (kept && history_propose(&entry, err) && history_adopt(entry.path, err)) return true;
    history_abandon(entry.path);
    return false;
}

static bool keep_held_for_undo(struct review *review, struct error *err) {
    const char *transaction = review->entry ? review->entry->id : "";
    strings ids = {0};
    EACH (change, &review->held.changes) PUSH(&ids, change->run_id);
    strings_sort_unique(&ids);
    review->entries = history_list(&review->history);
    EACH (id, &ids)
        if (!keep_held_of_run(review, *id, text_equal(*id, transaction), err)) return false;
    return true;
}

static bool apply(struct review *review, struct error *err) {
    struct commit commit = {&review->history, review->entry,
                            .skips_conflicts = review->options.skip_conflicts};
    change_set applied = {0};
    if (review->entry) commit.changes = review_select(review, &review->entry->changes);
    if (review->entry && !review->options.protected_too) leave_other_runs_held(review);
    if (!review_check_paths(review, err)) return false;
    review_add_conflicts(review, &review->held.changes, review->held.conflicts);
    review_add_unheld(review, "stays until aasm discard");
    if (needs_approval(review, &commit.changes) && !review->options.protected_too)
        return error_set(err, 0,
                         "nothing was applied, since some paths are protected: the host may run what is in "
                         "them; read them with aasm diff, and then add --protected");
    if (held_has_conflict(&review->held) && !commit.skips_conflicts) return refuse_conflicts(err);
    if (commit.changes.count) {
        commit.result = (struct history_entry){.id = review->entry->id, .kind = HISTORY_APPLY};
        commit.earlier = review_find_made(review, review->entry->id);
        if (!commit_changes(&commit, err)) return false;
        review_add_conflicts(review, &commit.changes, commit.conflicts);
        if (commit.conflict_count && !commit.skips_conflicts) return refuse_conflicts(err);
    }
    review_add_changes(review, "applied", "Applied", &commit.result.changes);
    if (!keep_held_for_undo(review, err) || !held_apply(review->store, &review->held, &applied, err))
        return false;
    review_add_held(review, "applied", "Applied", &applied);
    if (!review->text.length && !review->held.unheld.count)
        buffer_printf(&review->text, "%s\n",
                      commit.changes.count ? "Nothing was left to apply." : "Nothing is held.");
    return true;
}

/* A directory that the stage removes has to stay if something in it now does. */
static bool discard_staged(struct review *review, change_set *discarded, struct error *err) {
    struct history_entry *entry = review->entry;
    EACH (change, &entry->changes)
        change->dropped = paths_select(&review->paths, review->matched, change->path);
    change_set_settle_directories(&entry->changes);
    EACH (change, &entry->changes)
        if (change->dropped) PUSH(discarded, *change);
    git_directories_protect(review->history.project, entry);
    change_set_settle(&entry->changes);
    if (!review_check_paths(review, err)) return false;
    if (!entry->changes.count) return history_remove(entry->path), true;
    if (!history_propose(entry, err) || !history_adopt(entry->path, err)) return false;
    history_drop_unused_objects(entry);
    return true;
}

static bool discard(struct review *review, struct error *err) {
    change_set staged = {0}, held = {0};
    if (review->entry && !review->paths.count) leave_other_runs_held(review);
    if (review->entry ? !discard_staged(review, &staged, err) : !review_check_paths(review, err))
        return false;
    review_add_changes(review, "discarded", "Discarded", &staged);
    if (!held_discard(review->store, &review->held, &held, err)) return false;
    review_add_held(review, "discarded", "Discarded", &held);
    review_add_unheld(review, "is now removed");
    if (!review->text.length && !review->held.unheld.count)
        buffer_printf(&review->text, "%s\n",
                      review->held.changes.count || review->entry
                          ? "That directory stays, since another held version is in it."
                          : "Nothing is held.");
    return true;
}

#define WITH_NO_ID "With no RUN_ID it takes the latest run's transaction, and the project's held versions."

int command_apply(char **arguments) {
    static const struct verb verb = {
        "apply",
        "Writes held changes to the project. If one is a conflict, it writes none and exits 1.\n" WITH_NO_ID,
        FOR_APPLY, WANTS_STAGED, apply};
    return review_run(&verb, arguments);
}

int command_discard(char **arguments) {
    static const struct verb verb = {"discard", "Drops held changes.\n" WITH_NO_ID, 0, WANTS_STAGED, discard};
    return review_run(&verb, arguments);
}
