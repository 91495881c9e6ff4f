/* Decides, by its name, what may happen to a path. */
#pragma once

#include "backends/linux/file_mediator/call.h"
#include "backends/linux/file_mediator/git/layout.h"

/* From weakest to strongest. */
enum verdict { VERDICT_PLAIN, VERDICT_CHECKED, VERDICT_PROTECTED, VERDICT_READ_ONLY, VERDICT_DENIED };

enum change_kind { CHANGE_CONTENT, CHANGE_ARRIVE, CHANGE_LEAVE };

struct change {
    enum change_kind kind;
    const char *path;
    mode_t type;                         /* of what is there, or of what arrives */
    const char *link;                    /* the text of a symlink that arrives; may be NULL */
    const struct assumption *assumption; /* may be NULL */
};

struct judgement {
    enum verdict verdict;
    const struct guard_rule *rule;
    const char *root; /* the path, or the directory above it, that the rule names */
    const char *why;  /* NULL if the rule says it all */
    struct git_file git;
};

struct judgement judge_change(struct change change);
/* Denied or plain. */
struct judgement judge_read(const char *path);
/* For a file with several hard links, by the other names that are known. */
struct judgement judge_other_names(const char *path, const struct stat *status);
/* The rule by which git is protected at `path`, or NULL. */
const struct guard_rule *judge_git_rule(const char *path);

/* Adds a rule for the rest of the run. False if there are too many. */
MUST_USE bool judge_add_rule(const struct guard_rule *rule);
/* Notes a protected or denied file that has other hard links. */
void judge_note_hard_link(const char *path);
