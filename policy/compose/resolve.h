/* Turns paths as written into real ones. It comes before the cascade, which a symlink could otherwise slip
 * past. */
#pragma once

#include "policy/document.h"
#include "policy/host/git.h"
#include "policy/setup/setup.h"
#include "policy/tool.h"

struct resolver {
    const struct host_env *host_env;
    const struct git_repository *git;
    struct diagnostics *found;
    const struct tool *tool; /* or NULL */
    const char *program;     /* the tool's, or NULL */
    struct setup *setup;     /* receives what is found of the user's set-up */
};

/* Expands and resolves every path in the documents, and normalises every list. */
void resolve_documents(const struct resolver *resolver, const documents *all);
/* One list, where there is no project or tool for a variable to stand for. */
void resolve_list_alone(const struct host_env *host_env, struct document *document, enum list_id id,
                        struct diagnostics *found);
/* Adds a rule that denies or protects an absolute path. */
void resolve_restriction(rules *out, const char *path, struct origin origin);
/* Reports each restriction whose real path is too long to look up. It would pass for one that does not exist,
 * though a program can reach it through symlinks or relative paths. */
void resolve_check_lengths(const rules *restrictions, struct diagnostics *found);
/* Refuses each named grant that a symlink leads out of `writable`, and drops each implicit one. */
void resolve_check_links(const struct host_env *host_env, const documents *all, const rules *writable,
                         struct diagnostics *found);
