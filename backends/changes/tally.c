#include "backends/changes/tally.h"

void tally_add(struct tally *tally, const change_set *set, const struct change *change) {
    if (!change_is_implied(set, change))
        ++*(!change->before.mode ? &tally->added : !change->after.mode ? &tally->deleted : &tally->modified);
}

static size_t total_of(const struct tally *tally) { return tally->added + tally->modified + tally->deleted; }

const char *tally_text(const struct tally *tally) {
    strings parts = {0};
    if (tally->added) PUSH(&parts, text_format("%zu added", tally->added));
    if (tally->modified) PUSH(&parts, text_format("%zu modified", tally->modified));
    if (tally->deleted) PUSH(&parts, text_format("%zu deleted", tally->deleted));
    if (!parts.count) return "no file";
    return text_format("%zu file%s (%s)", total_of(tally), total_of(tally) == 1 ? "" : "s",
                       strings_join(&parts, ", "));
}

const char *git_directory_holding(const char *path) {
    const char *inside = strstr(path, "/.git/");
    return inside ? text_slice(path, (size_t)(inside - path) + strlen("/.git")) : NULL;
}

const char *tally_of_run(const change_set *set) {
    struct tally files = {0}, in_git = {0};
    EACH (change, set) tally_add(strstr(change->path, "/.git/") ? &in_git : &files, set, change);
    if (!total_of(&in_git)) return tally_text(&files);
    return total_of(&files) ? text_format("%s, and %zu in .git", tally_text(&files), total_of(&in_git))
                            : text_format("%s in .git", tally_text(&in_git));
}
