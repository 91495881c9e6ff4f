/* What aasm and aasm-git say to each other. The request is a sealed memfd on stdin, and the answer is written
 * to stdout. With exit status 1, stdout has the reason instead. */
#pragma once

#include "backends/changes/git_client.h"
#include "base/format/codec.h"

enum { GIT_OLD_INDEX_FD = 3, GIT_SECONDS = 30 };

enum git_question {
    ASK_DIFFERING,    /* the answer is a list of paths */
    ASK_INDEXED_BLOB, /* of the one path in `paths`; the answer is the blob itself */
    ASK_STATUS,
    ASK_IGNORED, /* of `paths`; the answer is a list of paths */
    ASK_HUNKS,   /* the answer is a list of hunks, one for each two texts */
};

struct git_request {
    uint32_t question, has_old_index;
    struct git_query query;
    strings paths;
    const char *ignore;
    const char *objects; /* the directory of the texts that are files */
    git_texts texts;
};

void code_git_request(struct codec *codec, struct git_request *request);
void code_git_paths(struct codec *codec, strings *paths);
void code_git_status(struct codec *codec, struct git_status *status);
void code_git_hunks(struct codec *codec, git_hunks_list *list);
