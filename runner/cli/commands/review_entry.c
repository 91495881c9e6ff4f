/* Which entry of the history a command is about. */
#include "backends/changes/history/recorder.h"
#include "base/fd.h"
#include "runner/cli/commands/review.h"
#include "runner/receipts/latest.h"

#include <limits.h>

/* The entry of a run that was killed is completed here. It has no changes if it turns out to have none. */
static bool load(const struct review *review, struct history_entry *entry, struct error *err) {
    if (entry->undone || history_read(entry, err)) return true;
    if (err->errnum != ENOENT) return false;
    SCOPED_FD lock = history_claim(entry);
    if (lock < 0 && errno == EWOULDBLOCK)
        return error_set(err, 0, "run %.8s is still going on; wait for its end", entry->id);
    return history_read(entry, err) || change_recorder_recover(&review->history, entry, err);
}

static bool is_wanted(const struct history_entry *entry, enum wanted wanted) {
    return entry->changes.count &&
           (wanted == WANTS_ANY || (entry->kind == HISTORY_STAGED) == (wanted == WANTS_STAGED));
}

/* A transaction that was applied in parts has several entries. What is still staged comes first. */
static bool find(struct review *review, const char *id, enum wanted wanted, struct history_entry **out,
                 struct error *err) {
    *out = NULL;
    EACH (entry, &review->entries) {
        if (!text_equal(entry->id, id)) continue;
        if (!load(review, entry, err)) return false;
        if (is_wanted(entry, wanted) && !(*out && (*out)->kind == HISTORY_STAGED)) *out = entry;
    }
    return true;
}

struct history_entry *review_find_made(struct review *review, const char *id) {
    struct history_entry *entry = NULL;
    return find(review, id, WANTS_MADE, &entry, &(struct error){0}) ? entry : NULL;
}

bool review_changed_nothing(const struct review *review, const char *start) {
    char id[NAME_MAX] = "";
    return readlink(text_format("%s.unchanged", review->history.prefix), id, sizeof id - 1) > 0 &&
           text_after(id, start);
}

static bool choose_named(struct review *review, enum wanted wanted, const char **held_id, struct error *err) {
    static const char *const lacking[] = {"is changed or held", "is held", "is kept to undo"};
    const strings held = wanted == WANTS_MADE ? (strings){0} : held_run_ids(review->store);
    strings ids = {0};
    EACH (id, &held)
        if (text_after(*id, review->run_id)) PUSH(&ids, *id);
    EACH (entry, &review->entries)
        if (text_after(entry->id, review->run_id)) PUSH(&ids, entry->id);
    strings_sort_unique(&ids);
    if (ids.count > 1 && !strings_contain(&ids, review->run_id))
        return error_set(err, 0, "more than one run's id starts with %s; give more of it: %s", review->run_id,
                         strings_join(&ids, ", "));
    *held_id = ids.count == 1 ? ids.items[0] : review->run_id;
    if (!find(review, *held_id, wanted, &review->entry, err)) return false;
    return review->entry || strings_contain(&held, *held_id) ||
           (wanted != WANTS_STAGED && review_changed_nothing(review, review->run_id)) ||
           error_set(err, 0,
                     "nothing %s here for a run whose id starts with %s; aasm receipt list shows the runs, "
                     "and a path goes after --",
                     lacking[wanted], review->run_id);
}

/* One that cannot be read is left for a command that names it. */
static strings staged_ids(struct review *review) {
    strings ids = {0};
    EACH (entry, &review->entries)
        if (history_is_staged(entry)) PUSH(&ids, entry->id);
    return ids;
}

/* An earlier run's transaction is not what the user has just been told of, or shown. */
static bool choose_staged(struct review *review, const char *latest, struct error *err) {
    const strings ids = staged_ids(review);
    if (strings_contain(&ids, latest)) return find(review, latest, WANTS_STAGED, &review->entry, err);
    return !ids.count || held_run_ids(review->store).count ||
           error_set(err, 0, "the latest run holds no transaction; name an earlier one that does: %s",
                     strings_join(&ids, ", "));
}

/* An undo or an apply that came after the latest run stands in for it. */
static bool choose_latest(struct review *review, enum wanted wanted, const char *latest, struct error *err) {
    struct history_entry *last =
        review->entries.count ? &review->entries.items[review->entries.count - 1] : NULL;
    if (last && history_read(last, &(struct error){0}) && last->kind > HISTORY_STAGED &&
        history_time(last) > latest_time(&review->options.host_env))
        review->entry = last;
    if (!review->entry && !find(review, latest, wanted, &review->entry, err)) return false;
    if (review->entry || wanted != WANTS_MADE || (*latest && review_changed_nothing(review, latest)))
        return true;
    const strings staged = staged_ids(review);
    if (strings_contain(&staged, latest))
        return error_set(err, 0,
                         "the latest run's changes have not been applied; to drop them: aasm discard");
    return error_set(err, 0, "%s%s",
                     *latest ? "nothing is kept to undo the latest run here, which needs --undoable"
                             : "nothing has run here that could be undone",
                     last && !history_is_staged(last)
                         ? text_format("; for the last that can be: aasm undo %.8s", last->id)
                         : "");
}

bool review_choose_entry(struct review *review, enum wanted wanted, const char **held_id, struct error *err) {
    const char *latest = latest_run_id(&review->options.host_env);
    review->entries = history_list(&review->history);
    if (review->run_id) return choose_named(review, wanted, held_id, err);
    const strings staged = staged_ids(review);
    bool takes_staged = wanted == WANTS_STAGED || (wanted == WANTS_ANY && strings_contain(&staged, latest));
    if (!(takes_staged ? choose_staged(review, latest, err) : choose_latest(review, wanted, latest, err)))
        return false;
    EACH (id, &staged)
        if (wanted != WANTS_MADE && !text_equal(*id, latest))
            PUSH(&review->notes,
                 text_format("run %.8s holds changes too; to see them: aasm diff %.8s", *id, *id));
    return true;
}
