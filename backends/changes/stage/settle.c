#include "backends/changes/stage/settle.h"

#include "backends/changes/history/check.h"
#include "backends/changes/history/commit.h"
#include "backends/changes/stage/digests.h"
#include "backends/changes/tally.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/staged_spec.h"

#include <stdio.h>
#include <strings.h>

/* A directory that the program removed stays, for the sake of what is excluded in it. */
static void drop_excluded(const struct recording_spec *recording, const strings *on_host, change_set *set) {
    EACH (change, set) {
        change->dropped = spec_excludes(recording, change->path);
        EACH (path, on_host) change->dropped |= !change->after.mode && path_within(*path, change->path);
    }
    change_set_settle(set);
}

/* The project's file system may fold case where the stage's does not. */
static bool is_within_folded(const char *path, const char *top) {
    size_t length = strlen(top);
    return strncasecmp(path, top, length) == 0 && (!path[length] || path[length] == '/');
}

/* A symlink above a selector would put something at its path. */
static void add_protected(const strings *selectors, struct history_entry *entry) {
    EACH (selector, selectors) {
        PUSH(&entry->protected, *selector);
        EACH (change, &entry->changes)
            if (!path_within(change->path, *selector) &&
                (is_within_folded(change->path, *selector) ||
                 (S_ISLNK(change->after.mode) && is_within_folded(*selector, change->path))))
                PUSH(&entry->protected, change->path);
    }
}

bool settle_collect(struct change_recorder *recorder, const strings *on_host, struct error *err) {
    const struct transaction_spec *transaction = &recorder->spec->transaction;
    if (!change_recorder_collect(recorder, err)) return false;
    drop_excluded(recorder->spec, on_host, &recorder->entry.changes);
    if (!transaction->approved) add_protected(&transaction->protected, &recorder->entry);
    return true;
}

/* A stage gives our own group to what had another. So a file keeps the group that it has in the project, and
 * a new one gets what the kernel would give it there. */
static bool restore_groups(struct history_entry *entry, struct error *err) {
    bool any = false;
    EACH (change, &entry->changes) {
        struct file_identity *identity = &change->after.identity;
        struct stat status;
        if (!geteuid() || !change->after.mode || identity->gid != getegid()) continue;
        bool is_replaced = lstat(change->path, &status) == 0;
        for (const char *above = change->path;
             !is_replaced && lstat(above = path_parent(above), &status) < 0 && above[1];)
            continue;
        if (status.st_gid == identity->gid || (!is_replaced && !(status.st_mode & S_ISGID))) continue;
        identity->gid = status.st_gid;
        any = true;
    }
    return !any || (history_propose(entry, err) && history_adopt(entry->path, err));
}

static bool read_entry(const struct history *history, const char *id, struct history_entry *out,
                       struct error *err) {
    const history_entries entries = history_list(history);
    EACH (entry, &entries) {
        if (!text_equal(entry->id, id) || !history_is_staged(entry)) continue;
        *out = *entry;
        return history_read(out, err) && restore_groups(out, err);
    }
    return error_set(err, 0, "another command has applied or discarded its changes");
}

static void refuse_drift(const char *project, const change_set *set, const enum conflict *conflicts,
                         struct transaction_outcome *out) {
    size_t count = 0, first = 0;
    for (size_t i = set->count; conflicts && i-- > 0;)
        if (conflicts[i]) count++, first = i;
    if (!count) return;
    const char *path = set->items[first].path;
    out->refusal = REFUSAL_DRIFT;
    error_set(&out->problem, 0, "conflict at %s%s: %s",
              text_equal(path, project) ? "." : path + strlen(project) + 1,
              count > 1 ? text_format(" and %zu more", count - 1) : "", conflict_reason(conflicts[first]));
}

static change_set copy_of(const change_set *set) {
    change_set copy = {0};
    EACH (change, set) PUSH(&copy, *change);
    return copy;
}

/* NULL if there is none. */
static const char *first_unapproved(const struct history_entry *entry, const strings *held) {
    EACH (change, &entry->changes)
        if (history_protects(entry, change->path)) return change->path;
    return held->count ? held->items[0] : NULL;
}

static void commit_entry(const struct spec *spec, const struct history *history,
                         const struct history_entry *entry, struct transaction_outcome *out) {
    const struct recording_spec *recording = &spec->files.recording;
    struct commit commit = {history, entry, copy_of(&entry->changes),
                            .result = {.id = entry->id, .kind = HISTORY_APPLY}};
    if (entry->changes.count && !commit_changes(&commit, &out->problem)) {
        out->refusal = REFUSAL_INTERRUPTED;
        return;
    }
    refuse_drift(history->project, &commit.changes, commit.conflicts, out);
    if (out->refusal) return;
    out->committed = true;
    digests_of_commit(history->project, &commit.result, out);
    snprintf(out->tally, sizeof out->tally, "%s",
             commit.result.changes.count ? tally_of_run(&commit.result.changes) : "");
    if (!commit.result.changes.count) return;
    if (recording->forgets) history_remove(commit.result.path);
    history_prune(history, recording->budget, commit.result.path);
}

static void commit_if_approved(const struct spec *spec, const struct history *history,
                               const struct history_entry *entry, const char *unapproved,
                               struct transaction_outcome *out) {
    if (!unapproved) {
        commit_entry(spec, history, entry, out);
        return;
    }
    change_set set = copy_of(&entry->changes);
    refuse_drift(history->project, &set, changes_check(history, entry, &set, NULL, &out->problem), out);
    if (out->refusal) return;
    out->refusal = REFUSAL_PROTECTED;
    error_set(&out->problem, 0, "%s is protected", unapproved);
}

void settle(const struct spec *spec, const struct own_store *store, bool commits,
            struct transaction_outcome *out) {
    const struct history history = history_of(spec->files.recording.state, spec->files.recording.project);
    struct history_entry entry = {0};
    strings held = {0};
    out->refusal = REFUSAL_INTERRUPTED;
    if (!own_store_hand_over(store, spec, &held, &out->problem)) return;
    SCOPED_FD lock = out->staged ? history_lock(&history, &out->problem) : -1;
    if (out->staged && lock < 0) {
        out->refusal = REFUSAL_LOCK;
        return;
    }
    if (out->staged && !(journal_recover(&history, NEW(struct recovery), &out->problem) &&
                         read_entry(&history, spec->invocation.identity.session_id, &entry, &out->problem)))
        return;
    const char *unapproved = first_unapproved(&entry, &held);
    out->refusal = REFUSAL_NONE;
    out->needs_approval = unapproved;
    if (entry.changes.count) snprintf(out->tally, sizeof out->tally, "%s", tally_of_run(&entry.changes));
    if (commits) commit_if_approved(spec, &history, &entry, unapproved, out);
}
