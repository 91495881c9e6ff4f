/* aasm diff */
#include "base/format/json_write.h"
#include "base/path.h"
#include "base/screen.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/review.h"

static void show(struct review *review, const struct diff *shown) {
    const struct options *options = &review->options;
    const struct screen screen = screen_for(STDOUT_FILENO);
    const struct diff_style style = {screen.is_terminal, screen.has_colour};
    if (options->output == OUTPUT_JSON) {
        diff_add_json(shown, review->history.project, !options->stat, review->json);
        return;
    }
    const struct buffer text = options->stat ? diff_stat(shown, style) : diff_patch(shown, style);
    buffer_add(&review->text, text.data, text.length);
}

static bool diff(struct review *review, struct error *err) {
    struct file_patch *patches = NULL;
    struct diff of_entry;
    if (review->entry && !review_show_entry(review, &of_entry, err)) return false;
    if (!review_check_paths(review, err)) return false;
    if (!patches_make(&review->held.changes, review->history.project,
                      path_join(review->store->path, "objects"), &patches, err))
        return false;
    if (review->entry) show(review, &of_entry);
    if (review->entry && review->held.changes.count && review->options.output != OUTPUT_JSON)
        buffer_printf(&review->text, "# Held for review, since they are protected:\n");
    show(review, &(struct diff){&review->held.changes, patches, .conflicts = review->held.conflicts});
    review_add_unheld(review, "stays until aasm discard");
    return true;
}

int command_diff(char **arguments) {
    static const struct verb verb = {
        "diff",
        "Shows what a run changed, and what is held for review, as a patch. With no RUN_ID it shows "
        "the project's latest run, and every held version of a protected path.",
        FOR_DIFF, WANTS_ANY, diff};
    return review_run(&verb, arguments);
}
