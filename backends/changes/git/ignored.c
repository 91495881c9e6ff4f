#include "backends/changes/git/helper.h"
#include "base/path.h"

static bool is_ignored(const struct repository *repository, const char *directory) {
    const char *name = text_format("%s/", directory + strlen(repository->worktree) + 1);
    int ignored = 0;
    return git_ignore_path_is_ignored(&ignored, repository->git, name) == 0 && ignored &&
           git_index_find_prefix(NULL, repository->index, name) < 0;
}

bool answer_ignored(const struct git_request *request, struct buffer *out, struct error *err) {
    struct repository repository;
    strings found = {0};
    if (!repository_open(&request->query, &repository, err)) return false;
    if (git_repository_set_workdir(repository.git, repository.worktree, false) < 0 ||
        git_ignore_add_rule(repository.git, request->ignore) < 0)
        return libgit2_failed("open the work tree", err);
    EACH (path, &request->paths)
        if ((!found.count || !path_within(*path, found.items[found.count - 1])) &&
            is_ignored(&repository, *path))
            PUSH(&found, *path);
    code_git_paths(&(struct codec){.output = out}, &found);
    return true;
}
