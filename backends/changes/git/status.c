#include "backends/changes/git/helper.h"

static int on_change(const char *path, unsigned flags, void *is_dirty) {
    (void)path, (void)flags;
    *(uint32_t *)is_dirty = true;
    return GIT_EUSER;
}

static bool read_commit(const struct repository *repository, struct git_status *out, struct error *err) {
    git_oid id;
    if (git_repository_head_unborn(repository->git) == 1) return true;
    if (git_reference_name_to_id(&id, repository->git, "HEAD") < 0) return libgit2_failed("read HEAD", err);
    out->commit = text_format("%s", git_oid_tostr_s(&id));
    return true;
}

bool answer_status(const struct git_request *request, struct buffer *out, struct error *err) {
    struct repository repository;
    struct git_status status = {0};
    git_status_options options;
    if (!repository_open(&request->query, &repository, err) || !read_commit(&repository, &status, err))
        return false;
    if (git_status_options_init(&options, GIT_STATUS_OPTIONS_VERSION) < 0 ||
        git_repository_set_workdir(repository.git, repository.worktree, false) < 0 ||
        git_ignore_add_rule(repository.git, request->ignore) < 0)
        return libgit2_failed("open the work tree", err);
    options.flags = GIT_STATUS_OPT_INCLUDE_UNTRACKED;
    if (git_status_foreach_ext(repository.git, &options, on_change, &status.is_dirty) < 0 && !status.is_dirty)
        return libgit2_failed("compare the work tree with HEAD", err);
    code_git_status(&(struct codec){.output = out}, &status);
    return true;
}
