/* What aasm diff shows of an entry of the history: patches, and a line for each directory that git would not
 * show. */
#include "backends/changes/history/check.h"
#include "backends/changes/history/content.h"
#include "backends/changes/history/states.h"
#include "backends/changes/objects.h"
#include "backends/changes/tally.h"
#include "base/fd.h"
#include "base/format/digest.h"
#include "base/os/remove.h"
#include "base/path.h"
#include "runner/cli/commands/review.h"

#include <fcntl.h>

/* In the order of the set, so that each comes before those beneath it. */
static strings directories_of(const change_set *set, const char *project) {
    strings found = {0};
    const char *last = project;
    EACH (change, set) {
        const char *directory = S_ISDIR(change->before.mode) || S_ISDIR(change->after.mode)
                                    ? change->path
                                    : path_parent(change->path);
        if (strstr(change->path, "/.git/") || !path_within(directory, project) ||
            path_within(last, directory))
            continue;
        for (const char *end = directory + strlen(project); *end;) {
            const char *above = text_slice(directory, (size_t)((end = strchrnul(end + 1, '/')) - directory));
            if (!path_within(last, above)) PUSH(&found, above);
        }
        last = directory;
    }
    return found;
}

/* If git cannot be asked, everything is shown. */
static strings ignored_directories(const struct review *review, const change_set *set) {
    const strings directories = directories_of(set, review->history.project);
    const char *ignore = NULL;
    struct git_query query;
    strings ignored = {0};
    if (!directories.count ||
        !git_query_of(&review->options.host_env, review->history.project, &query, &ignore) ||
        !git_client_ignored(&query, ignore, &directories, &ignored, &(struct error){0}))
        return (strings){0};
    return ignored;
}

/* Outside the project only its git directory is recorded, which can have any name. NULL if nothing is. */
static const char *top_of_outside(const change_set *set, const char *project) {
    const char *top = NULL;
    EACH (change, set) {
        if (path_within(change->path, project)) continue;
        if (!top) top = path_parent(change->path);
        while (!path_within(change->path, top)) top = path_parent(top);
    }
    return top;
}

/* The directory whose line stands for the change, or NULL. One that the user names a path in has none. */
static const char *summed_under(const struct review *review, const struct change *change,
                                const strings *ignored, size_t *next, const char *outside) {
    while (*next < ignored->count && path_compare(ignored->items[*next], change->path) < 0 &&
           !path_within(change->path, ignored->items[*next]))
        ++*next;
    const char *top = *next < ignored->count && path_within(change->path, ignored->items[*next])
                          ? ignored->items[*next]
                          : git_directory_holding(change->path);
    if (!top && !path_within(change->path, review->history.project)) top = outside;
    EACH (path, &review->paths)
        if (top && path_within(*path, top)) return NULL;
    return top;
}

/* Gives the state its content's digest, as a held version has. A content that was not kept may still be in
 * the project. */
static bool fetch(const struct review *review, const char *path, struct file_state *state, int objects) {
    ARENA_SCOPE;
    struct bytes content;
    if (!S_ISREG(state->mode)) return true;
    const struct found found =
        *state->content ? (struct found){AT_FDCWD, .name = history_object(review->entry, state->content)}
                        : found_at(path);
    SCOPED_FD file = *state->content || state_is_found(review->entry, state, &found)
                         ? content_open(found.parent, found.name)
                         : -1;
    if (file < 0 || !object_read_file(file, &content)) return false;
    ARENA_USE(callers_arena);
    state->content = digest_hex_of(content.data, content.length);
    return object_put(objects, state->content, content);
}

static void add_line(struct review *review, struct diff *diff, const char *path, const char *text) {
    PUSH(&diff->summaries, (struct diff_summary){review_name(review, path), text});
}

static bool add_patches(struct review *review, struct diff *diff, change_set *shown,
                        const enum conflict *conflicts, struct error *err) {
    const char *directory = path_join(review->entry->path, "shown");
    SCOPED_FD objects =
        directories_make(directory, 0700) ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    enum conflict *kept = arena_alloc(shown->count, sizeof *kept);
    struct file_patch *patches = NULL;
    size_t count = 0;
    if (objects < 0) return error_set(err, errno, "create %s", directory);
    for (size_t i = 0; i < shown->count; i++) {
        struct change *change = &shown->items[i];
        change->dropped = !change->keeps_content && (!fetch(review, change->path, &change->before, objects) ||
                                                     !fetch(review, change->path, &change->after, objects));
        if (!change->dropped) kept[count++] = conflicts[i];
        bool is_large = change->before.size > MAX_OBJECT_BYTES || change->after.size > MAX_OBJECT_BYTES;
        if (change->dropped)
            add_line(review, diff, change->path,
                     text_format("%s; not shown, since %s", change_verb(change),
                                 is_large ? "it has more than 64 MiB" : "it has changed again"));
    }
    /* Whatever takes the patch passes over its comments. */
    if (count < shown->count && !review->options.stat && review->options.output != OUTPUT_JSON &&
        !isatty(STDOUT_FILENO))
        PUSH(
            &review->notes,
            text_format("warning: the patch leaves out %zu of the changed files; aasm diff --stat says which",
                        shown->count - count));
    change_set_settle(shown);
    bool made = patches_make(shown, review->history.project, directory, &patches, err);
    remove_tree(AT_FDCWD, directory);
    *diff = (struct diff){shown, patches, kept, diff->summaries, review->entry->id};
    return made;
}

bool review_show_entry(struct review *review, struct diff *out, struct error *err) {
    change_set selected = review_select(review, &review->entry->changes), *shown = NEW(change_set);
    const strings ignored = ignored_directories(review, &selected);
    const enum conflict *conflicts =
        review->entry->kind == HISTORY_STAGED
            ? changes_check(&review->history, review->entry, &selected, NULL, err)
            : NULL;
    enum conflict *shown_conflicts = arena_alloc(selected.count, sizeof *shown_conflicts);
    struct tally tally = {0};
    const char *summed = NULL, *outside = top_of_outside(&selected, review->history.project);
    *out = (struct diff){0};
    for (size_t i = 0, next = 0; i <= selected.count; i++) {
        const struct change *change = i < selected.count ? &selected.items[i] : NULL;
        const char *top = change ? summed_under(review, change, &ignored, &next, outside) : NULL;
        if (summed && (!top || !text_equal(top, summed))) {
            add_line(review, out, summed,
                     text_format("%s%s", tally_text(&tally),
                                 strings_contain(&ignored, summed) ? ", ignored by git" : ""));
            tally = (struct tally){0};
        }
        if ((summed = top)) tally_add(&tally, &selected, change);
        if (top || !change) continue;
        shown_conflicts[shown->count] = conflicts ? conflicts[i] : CONFLICT_NONE;
        PUSH(shown, *change);
    }
    return add_patches(review, out, shown, shown_conflicts, err);
}
