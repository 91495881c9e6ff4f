/* Git's configuration syntax. Git itself is never run: its configuration can name programs. */
#pragma once

#include "base/text.h"

/* The limit on a section's name keeps a file from multiplying one long name by many keys. */
enum { MAX_GIT_FILE_BYTES = 1 << 20, MAX_GIT_SECTION_BYTES = 1024 };

struct git_entry {
    const char *key; /* section.name or section.Subsection.name, in lower case but for the subsection */
    const char *value;
};
typedef VEC(struct git_entry) git_entries;

/* In file order. Stops at the first malformed line, where git would give up too. False if it stopped at a
 * section name that is too long, where git would read on. */
MUST_USE bool git_config_parse(const char *text, git_entries *out);
/* The last value of `key`, or NULL. */
const char *git_config_get(const git_entries *entries, const char *key);
/* What stands between `section.` and `.name` in `key`, or NULL. */
const char *git_config_subsection(const char *key, const char *section, const char *name);
/* A section that sets one `section.name` key. */
const char *git_config_format(const struct git_entry *entry);
