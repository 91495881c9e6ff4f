/* TOML as a flat list of values, for copying some keys of another program's settings. Debian has no C library
 * for it. It does not check that keys are unique, nor what a bare value means. */
#pragma once

#include "base/text.h"

enum { MAX_TOML_DEPTH = 16, MAX_TOML_ENTRIES = 4096 };

struct toml_entry {
    strings path;    /* a table in an array is the component "[N]" */
    const char *raw; /* the value as TOML, on one line and with no comment */
    strings texts;   /* the scalar, or each scalar of an array, decoded */
};
typedef VEC(struct toml_entry) toml_entries;

/* False, with the line at which it stopped, if the text is malformed or past a limit. */
MUST_USE bool toml_parse(const char *text, toml_entries *out, size_t *bad_line);
const char *toml_format(const toml_entries *entries);
const char *toml_quoted(const char *text);
