/* aasm diff | apply | discard */
#include "backends/changes/held_review.h"
#include "backends/changes/hold.h"
#include "base/fd.h"
#include "base/format/json_write.h"
#include "base/path.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/diff_output.h"
#include "runner/cli/jq.h"
#include "runner/context.h"
#include "runner/log.h"
#include "runner/state.h"

/* Nothing is printed while the store is locked, since a reader such as a pager may take its time. */
struct review {
    struct options options;
    const char *project;
    struct held_store *store;
    struct held_selection selection;
    struct json_object *json;
    struct buffer text;
    strings notes; /* for stderr */
};

struct verb {
    const char *name, *usage;
    unsigned audience;
    bool (*run)(struct review *review, struct error *err);
};

static const char *name_of(const struct review *review, const char *path) {
    return patch_name(review->project, path);
}

static void add_unheld(struct review *review, const char *key, const char *fate) {
    struct json_object *all = json_set(review->json, key, json_object_new_array());
    EACH (view, &review->selection.unheld) {
        const char *kept = path_join(review->store->path, view->path ? view_copy(view) : view->directory),
                   *name = view->path ? name_of(review, view->path) : NULL;
        struct json_object *json = json_append(all, json_object_new_object());
        json_set(json, "path", json_new_text(name));
        json_set(json, "run_id", json_new_text(view->run_id));
        json_set(json, "copy", json_new_text(kept));
        PUSH(&review->notes, text_format("what a job wrote to %s could not be held; its copy %s %s",
                                         name ? name : "a protected path", kept, fate));
    }
}

static bool diff(struct review *review, struct error *err) {
    const struct options *options = &review->options;
    struct file_patch *patches = NULL;
    if (!patches_make(&review->selection.changes, review->project, path_join(review->store->path, "objects"),
                      &patches, err))
        return false;
    const struct diff shown = {&review->selection.changes, patches, review->selection.conflicts};
    struct diff_style style = {.terminal = isatty(STDOUT_FILENO)};
    style.colour = style.terminal && !host_env_getenv(&options->host_env, "NO_COLOR");
    if (options->output == OUTPUT_JSON)
        json_set(review->json, "changes", diff_json(&shown, review->project, !options->stat));
    else
        review->text = options->stat ? diff_stat(&shown, style) : diff_patch(&shown, style);
    add_unheld(review, "unheld", "stays until aasm discard");
    return true;
}

static void report_settled(struct review *review, const char *key, const char *word, const change_set *set) {
    struct json_object *all = json_set(review->json, key, json_object_new_array());
    EACH (change, set) {
        json_append(all, change_json(change, review->project, CONFLICT_NONE));
        if (!change_is_implied(set, change))
            buffer_printf(&review->text, "%s %s\n", word, patch_quote("", name_of(review, change->path)));
    }
    if (set->count || review->selection.unheld.count) return;
    buffer_printf(&review->text, "%s\n",
                  review->selection.changes.count
                      ? "That directory stays, since another held version is in it."
                      : "Nothing is held.");
}

/* Returns how many stop the command. A version that a later one replaces does not. */
static size_t report_conflicts(struct review *review) {
    struct json_object *all = json_set(review->json, "conflicts", json_object_new_array());
    size_t count = 0;
    for (size_t i = 0; i < review->selection.changes.count; i++) {
        const struct change *change = &review->selection.changes.items[i];
        enum conflict conflict = review->selection.conflicts[i];
        if (!conflict) continue;
        json_append(all, change_json(change, review->project, conflict));
        PUSH(&review->notes,
             text_format("conflict: %s: %s; the version of run %s stays held", name_of(review, change->path),
                         conflict_reason(conflict), change->run_id));
        count += conflict != CONFLICT_SUPERSEDED;
    }
    return count;
}

static bool apply(struct review *review, struct error *err) {
    change_set applied = {0};
    size_t conflicts = report_conflicts(review);
    add_unheld(review, "unheld", "stays until aasm discard");
    if (review->selection.changes.count && !review->options.protected_too)
        return error_set(err, 0,
                         "nothing was applied, since these paths are protected: the host may run what is in "
                         "them; read them with aasm diff, and then add --protected");
    if (conflicts)
        return error_set(
            err, 0,
            "nothing was applied; drop each conflict with aasm discard -- PATH, or name the other "
            "paths after --");
    if (!held_apply(review->store, &review->selection, &applied, err)) return false;
    report_settled(review, "applied", "Applied", &applied);
    return true;
}

static bool discard(struct review *review, struct error *err) {
    change_set discarded = {0};
    if (!held_discard(review->store, &review->selection, &discarded, err)) return false;
    report_settled(review, "discarded", "Discarded", &discarded);
    add_unheld(review, "unheld", "is now removed");
    return true;
}

/* A held symlink is named by its own path, so the last component is not followed. */
static const char *real_path_of(const struct host_env *host_env, const char *word) {
    const char *path = path_join(host_env->cwd, word);
    return text_ends_with(path, "/..") ? resolve_path(path).path : resolve_path_parent(path).path;
}

static bool run_locked(struct review *review, const struct verb *verb, const char *run_id, char **words,
                       struct error *err) {
    SCOPED_STORE(store);
    struct host_env *host_env = &review->options.host_env;
    strings paths = {0};
    if (!context_settle_workdir(host_env, NULL, err)) return false;
    const char *store_path = state_paths(host_env, &review->options.invocation.account, NULL).held;
    if (!store_path) return error_set(err, 0, "there is no state directory; set HOME or AASM_STATE_DIR");
    review->project = state_project(host_env);
    json_set(review->json, "project", json_new_text(review->project));
    for (; *words; words++) PUSH(&paths, real_path_of(host_env, *words));
    if (!held_store_open(store_path, false, &store, err) || !hold_catch_up(&store, err)) return false;
    if (!held_select(&store, run_id, &paths, &review->selection, err)) return false;
    review->store = &store;
    bool done = verb->run(review, err);
    review->store = NULL;
    return done;
}

static int print_result(const struct review *review) {
    const char *json = json_finish(review->json);
    if (review->options.output == OUTPUT_JSON) return jq_print(&review->options, json, "");
    if (fd_write_all(STDOUT_FILENO, review->text.data, review->text.length)) return 0;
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

static int run_verb(const struct verb *verb, char **arguments) {
    struct review review = {.options = options_defaults()};
    const char *run_id = NULL;
    struct error err;
    if (!parse(&review.options, verb, &arguments, &run_id)) return STATUS_USAGE;
    if (review.options.help)
        return print_text(
            text_format("Usage: aasm %s [RUN_ID] [OPTIONS] [-- PATH...]\n\n%s\n"
                        "With no RUN_ID, all that is held for the project is meant. The start of "
                        "an id will do.\n%s",
                        verb->name, verb->usage, options_help(FOR_DATA | verb->audience)));
    review.json = json_object_new_object();
    bool done = run_locked(&review, verb, run_id, arguments, &err);
    if (!done) json_set(review.json, "error", json_new_text(err.text));
    int status = print_result(&review);
    EACH (note, &review.notes) log_line("%s", *note);
    if (done) return status;
    log_line("error: %s", err.text);
    return STATUS_INVALID;
}

int command_diff(char **arguments) {
    static const struct verb verb = {"diff", "Shows what jobs wrote to protected paths, as a patch.",
                                     FOR_DIFF, diff};
    return run_verb(&verb, arguments);
}

int command_apply(char **arguments) {
    static const struct verb verb = {
        "apply", "Writes held versions to the project. If one is a conflict, it writes none and exits 1.",
        FOR_APPLY, apply};
    return run_verb(&verb, arguments);
}

int command_discard(char **arguments) {
    static const struct verb verb = {"discard", "Drops held versions, so that later runs see the host's.", 0,
                                     discard};
    return run_verb(&verb, arguments);
}
