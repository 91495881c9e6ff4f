#include "backends/changes/git_protocol.h"

enum { REVISION = 1 };

void code_git_paths(struct codec *codec, strings *paths) { CODE_EACH(codec, paths, code_text); }

static void code_git_text(struct codec *codec, struct git_text *text) {
    code_text(codec, &text->object);
    code_text(codec, &text->literal);
}

void code_git_request(struct codec *codec, struct git_request *request) {
    code_revision(codec, REVISION);
    code_number(codec, &request->question);
    code_number(codec, &request->has_old_index);
    code_text(codec, &request->query.worktree);
    code_text(codec, &request->query.git_dir);
    code_git_paths(codec, &request->query.git_directories);
    code_git_paths(codec, &request->paths);
    code_text(codec, &request->ignore);
    code_text(codec, &request->objects);
    CODE_EACH(codec, &request->texts, code_git_text);
}

void code_git_status(struct codec *codec, struct git_status *status) {
    code_text(codec, &status->commit);
    code_number(codec, &status->is_dirty);
}

static void code_hunks(struct codec *codec, struct git_hunks *hunks) {
    code_text(codec, &hunks->old_id);
    code_text(codec, &hunks->new_id);
    code_number(codec, &hunks->is_binary);
    code_number(codec, &hunks->added);
    code_number(codec, &hunks->removed);
    code_bytes(codec, &hunks->text);
}

void code_git_hunks(struct codec *codec, git_hunks_list *list) { CODE_EACH(codec, list, code_hunks); }
