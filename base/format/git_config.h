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

enum git_config_end {
    GIT_CONFIG_WHOLE,
    GIT_CONFIG_MALFORMED,    /* git gives up at that line too */
    GIT_CONFIG_LONG_SECTION, /* git reads on */
};

/* Adds the entries in file order, and says where it stopped. */
MUST_USE enum git_config_end git_config_parse(const char *text, git_entries *out);
/* A text in the parts that make it up, as far as it is well-formed. */
struct git_piece {
    enum { GIT_PIECE_BLANK, GIT_PIECE_COMMENT, GIT_PIECE_SECTION, GIT_PIECE_SETTING } kind;
    const char *text;
    struct git_entry entry; /* empty strings, but for a setting */
};
typedef VEC(struct git_piece) git_pieces;
git_pieces git_config_pieces(const char *text);
const char *git_config_quote(const char *text);
/* The last value of `key`, or NULL. */
const char *git_config_get(const git_entries *entries, const char *key);
/* What stands between `section.` and `.name` in `key`, or NULL. */
const char *git_config_subsection(const char *key, const char *section, const char *name);
/* The local path that a remote's URL names, or NULL if it has a host or a remote helper. */
const char *git_url_path(const char *url);
/* A section that sets one key. */
const char *git_config_format(const struct git_entry *entry);
