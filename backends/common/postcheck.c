#include "backends/common/postcheck.h"

#include "base/fd.h"
#include "base/path.h"

enum { MAX_ENTRIES = 20000 };

static bool is_before(struct timespec a, struct timespec b) {
    return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

/* No program can set a ctime back. A directory that cannot be listed in full counts as changed. */
static bool has_changed(const char *path, struct timespec since, size_t *budget) {
    struct stat status;
    strings names = {0};
    if (lstat(path, &status) < 0 || !is_before(status.st_ctim, since)) return true;
    if (S_ISDIR(status.st_mode) && !directory_names(path, *budget, &names)) return true;
    *budget -= names.count;
    EACH (name, &names)
        if (has_changed(path_join(path, *name), since, budget)) return true;
    return false;
}

static const char *change_in_unenforceable(const struct postcheck *postcheck,
                                           const struct resolved_path *after) {
    const struct resolved_path *before = postcheck->before;
    size_t budget = MAX_ENTRIES;
    bool changed = after->inode != before->inode || !text_equal(after->path, before->path) ||
                   has_changed(before->path, postcheck->since, &budget);
    EACH (link, &before->links) changed = changed || has_changed(link->path, postcheck->since, &budget);
    return changed ? "may have been changed during the run; check it before you use it on the host" : NULL;
}

static const char *change_in(const struct postcheck *postcheck) {
    const struct resolved_path *before = postcheck->before;
    struct resolved_path after = resolve_path(before->path);
    bool read_deny = postcheck->domain == DOMAIN_READ;
    if (before->mode && postcheck->since.tv_sec) return change_in_unenforceable(postcheck, &after);
    if (before->mode)
        return after.mode && after.device == before->device && after.inode == before->inode ? NULL
               : read_deny ? "was replaced from outside during the run, and was not hidden from then on"
                           : "was replaced from outside during the run, and was not protected from then on";
    /* A locked directory or a symlink among its parents could conceal it. */
    if (!after.mode && !after.blocked_at && !after.links.count) return NULL;
    return read_deny
               ? "appeared during the run, so it was not hidden"
               : "appeared during the run, so it was not protected; check it before you use it on the host";
}

void postchecks_run(const postchecks *all, const struct event_sink *sink) {
    EACH (postcheck, all) {
        const char *change = change_in(postcheck);
        if (!change) continue;
        const struct note note = {postcheck->domain, text_format("%s %s", postcheck->before->path, change)};
        event_emit(sink, (struct run_event){EVENT_SHORTFALL, .note = note});
    }
}
