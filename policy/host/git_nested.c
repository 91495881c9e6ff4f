#include "policy/host/git_nested.h"

#include "base/path.h"
#include "policy/host/git_control.h"

#include <fts.h>

void git_read_nested(struct git_reader *reader, const char *project) {
    static const char *const skipped[] = {".git", "node_modules", "site-packages", NULL};
    char *const roots[] = {text_format("%s", project), NULL};
    /* A bad config in one of these refuses only the changes beneath it, later. */
    const char *problem = reader->problem;
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
    for (FTSENT *entry = NULL; walk && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_D || !entry->fts_level || words_find(skipped, entry->fts_name) < 0)
            continue;
        fts_set(walk, entry, FTS_SKIP);
        if (entry->fts_level > 1 && text_equal(entry->fts_name, ".git"))
            git_control_add_directory(reader, path_parent(path_clean(entry->fts_path)),
                                      NEW(struct git_control));
    }
    if (walk) fts_close(walk);
    reader->problem = problem;
}
