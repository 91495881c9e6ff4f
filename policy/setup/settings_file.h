/* Other programs' settings files, each read into one form and written back from it. */
#pragma once

#include "base/format/git_config.h"
#include "base/format/toml.h"
#include "policy/setup/entry.h"

enum { MAX_SETTINGS_BYTES = 1 << 20 };

/* Adds the values of a file, whose format is neither the environment's nor git's. Returns NULL, or what is
 * wrong. In a format of lines, `raw` is a value as it was written, and `texts` has it unquoted. */
const char *settings_file_parse(enum settings_format format, const char *text, toml_entries *out);
/* Of two values for a key, the later counts, unless the format makes a list of them. */
const char *settings_file_format(enum settings_format format, const toml_entries *values);

const char *lines_parse(enum settings_format format, const char *text, toml_entries *out);
const char *lines_format(enum settings_format format, const toml_entries *values);
