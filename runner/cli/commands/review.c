#include "runner/cli/commands/review.h"

#include "backends/changes/history/journal.h"
#include "backends/changes/hold.h"
#include "backends/changes/tally.h"
#include "base/fd.h"
#include "base/format/json_write.h"
#include "base/path.h"
#include "runner/cli/commands/help.h"
#include "runner/cli/commands/pager.h"
#include "runner/cli/jq.h"
#include "runner/context.h"
#include "runner/log.h"
#include "runner/receipts/latest.h"
#include "runner/state.h"

#include <signal.h>

enum { MAX_LISTED = 20 };

const char *review_name(const struct review *review, const char *path) {
    return patch_name(review->history.project, path);
}

change_set review_select(struct review *review, const change_set *set) {
    change_set selected = {0};
    EACH (change, set)
        if (paths_select(&review->paths, review->matched, change->path)) PUSH(&selected, *change);
    change_set_add_new_directories(set, &selected);
    return selected;
}

bool review_check_paths(const struct review *review, struct error *err) {
    for (size_t i = 0; i < review->paths.count; i++)
        if (!review->matched[i])
            return error_set(err, 0, "nothing is %s at %s%s; aasm diff --stat lists what is",
                             review->entry ? "changed or held" : "held", review->paths.items[i],
                             review->run_id ? " for that run" : "");
    return true;
}

void review_add_unheld(struct review *review, const char *fate) {
    struct json_object *all = json_set(review->json, "unheld", json_object_new_array());
    EACH (view, &review->held.unheld) {
        const char *kept = path_join(review->store->path, view->path ? view_copy(view) : view->directory),
                   *name = view->path ? review_name(review, view->path) : NULL;
        struct json_object *json = json_append(all, json_object_new_object());
        json_set(json, "path", json_new_text(name));
        json_set(json, "run_id", json_new_text(view->run_id));
        json_set(json, "copy", json_new_text(kept));
        PUSH(&review->notes, text_format("what a job wrote to %s could not be held; its copy %s %s",
                                         name ? name : "a protected path", kept, fate));
    }
}

static struct json_object *list_in_json(struct review *review, const char *key) {
    struct json_object *list = json_at(review->json, key);
    return list ? list : json_set(review->json, key, json_object_new_array());
}

static void add_changes(struct review *review, const char *key, const char *word, const change_set *set,
                        size_t limit) {
    struct json_object *all = list_in_json(review, key);
    struct buffer lines = {0};
    size_t count = 0;
    EACH (change, set) {
        if (review->options.output == OUTPUT_JSON)
            json_append(all, change_json(change, review->history.project, CONFLICT_NONE));
        if (!change_is_implied(set, change) && count++ < limit)
            buffer_printf(&lines, "%s %s\n", word, patch_quote("", review_name(review, change->path)));
    }
    buffer_printf(&review->text, "%s",
                  count > limit ? text_format("%s %s\n", word, tally_of_run(set)) : buffer_text(&lines));
}

void review_add_changes(struct review *review, const char *key, const char *word, const change_set *set) {
    add_changes(review, key, word, set, MAX_LISTED);
}

void review_add_held(struct review *review, const char *key, const char *word, const change_set *set) {
    add_changes(review, key, word, set, SIZE_MAX);
}

/* What lies beneath a path that is named already is left to the JSON. */
void review_add_conflicts(struct review *review, const change_set *set, const enum conflict *conflicts) {
    struct json_object *all = list_in_json(review, "conflicts");
    const char *named = NULL;
    size_t count = 0;
    for (size_t i = 0; conflicts && i < set->count; i++) {
        const struct change *change = &set->items[i];
        if (!conflicts[i]) continue;
        json_append(all, change_json(change, review->history.project, conflicts[i]));
        bool follows = conflicts[i] == CONFLICT_NO_PARENT || conflicts[i] == CONFLICT_REPOSITORY;
        if ((named && follows && path_within(change->path, named)) || count++ >= MAX_LISTED) continue;
        named = change->path;
        PUSH(&review->notes, text_format("conflict: %s: %s (run %s)", review_name(review, change->path),
                                         conflict_reason(conflicts[i]), change->run_id));
    }
    if (count > MAX_LISTED)
        PUSH(&review->notes, text_format("and %zu more conflicts, which --json lists", count - MAX_LISTED));
}

/* A symlink is named by its own path, so the last component is not followed. */
static const char *real_path_of(const struct host_env *host_env, const char *word) {
    const char *path = path_join(host_env->cwd, word);
    return text_ends_with(path, "/..") ? resolve_path(path).path : resolve_path_parent(path).path;
}

/* With no history, nothing is made for a lock. */
static bool open_history(struct review *review, int *lock, struct error *err) {
    const struct history *history = &review->history;
    if (!history_list(history).count && !journal_exists(history)) return true;
    struct recovery recovery = {0};
    bool opened = (*lock = history_lock(history, err)) >= 0 && journal_recover(history, &recovery, err);
    review->notes = recovery.notes;
    review->has_finished_commit = recovery.has_finished;
    return opened;
}

static bool run_locked(struct review *review, const struct verb *verb, char **words, struct error *err) {
    SCOPED_STORE(store);
    SCOPED_FD lock = -1;
    struct host_env *host_env = &review->options.host_env;
    const char *held_id = NULL;
    if (!context_settle_workdir(host_env, NULL, err)) return false;
    const struct state_dirs directories = state_paths(host_env, &review->options.invocation.account, NULL);
    if (!directories.state)
        return error_set(err, 0, "there is no state directory; set HOME or AASM_STATE_DIR");
    review->history = history_of(directories.state, directories.project);
    latest_follow_move(host_env);
    json_set(review->json, "project", json_new_text(directories.project));
    for (; *words; words++) PUSH(&review->paths, real_path_of(host_env, *words));
    review->matched = arena_alloc(review->paths.count, sizeof(bool));
    if (!open_history(review, &lock, err) || !held_store_open(directories.held, false, &store, err) ||
        !hold_catch_up(&store, err))
        return false;
    review->store = &store;
    bool done = review_choose_entry(review, verb->wanted, &held_id, err) &&
                (verb->wanted == WANTS_MADE ||
                 held_select(&store, held_id, &review->paths, review->matched, &review->held, err)) &&
                verb->run(review, err);
    review->store = NULL;
    return done;
}

static int print_result(const struct review *review, const struct verb *verb) {
    const char *json = json_finish(review->json);
    if (review->options.output == OUTPUT_JSON) return jq_print(&review->options, json, "");
    const struct bytes text = {review->text.data, review->text.length};
    if ((verb->audience & FOR_DIFF && pager_show(&review->options.host_env, text)) ||
        fd_write_all(STDOUT_FILENO, text.data, text.length))
        return 0;
    log_line("error: cannot write the output: %s", strerror(errno));
    return STATUS_INVALID;
}

/* Leaves `*at` at the first path. Prints an error on failure. */
static bool parse(struct options *options, const struct verb *verb, char ***at, const char **run_id) {
    struct error err;
    const char *unused = NULL;
    for (;;) {
        if (!options_parse(options, FOR_DATA | verb->audience, at)) return false;
        if (!**at || text_equal(**at, "--")) break;
        if (*run_id || !***at) {
            log_line("error: aasm %s takes one RUN_ID, but got \"%s\"; paths go after --", verb->name, **at);
            return false;
        }
        *run_id = *(*at)++;
    }
    if (**at) ++*at;
    for (char **path = *at; *path; path++) {
        if (**path) continue;
        log_line("error: a path after -- is empty; write . for all beneath this directory");
        return false;
    }
    /* A filter that does not compile must not leave the command done and its result unprinted. */
    if (!options->jq || jq_run("", options->jq, &unused, &err)) return true;
    log_line("error: %s", err.text);
    return false;
}

int review_run(const struct verb *verb, char **arguments) {
    struct review review = {.options = options_defaults()};
    struct error err;
    if (!parse(&review.options, verb, &arguments, &review.run_id)) return STATUS_USAGE;
    if (review.options.help)
        return help_print(
            text_format(
                "%s\n\nUsage: aasm %s [RUN_ID] [OPTIONS] [-- PATH...]\n\nThe start of an id will do.\n",
                verb->usage, verb->name),
            FOR_DATA | verb->audience, "");
    /* A limit on file sizes has to fail a write, which is then taken back, and not kill us. */
    signal(SIGXFSZ, SIG_IGN);
    review.json = json_object_new_object();
    bool done = run_locked(&review, verb, arguments, &err);
    if (!done) json_set(review.json, "error", json_new_text(err.text));
    int status = print_result(&review, verb);
    EACH (note, &review.notes) log_line("%s", *note);
    if (done) return status;
    log_line("error: %s", err.text);
    return STATUS_INVALID;
}
