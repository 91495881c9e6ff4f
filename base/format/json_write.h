/* Serialises json-c values. json-c's own printer cannot sort keys, which a digest needs. */
#pragma once

#include "base/format/json.h"

/* Flags. With none, there is no white space and keys stay in the order in which they were added. */
enum json_style {
    JSON_COMPACT = 0,
    JSON_INDENTED = 1 << 0, /* by two spaces, with a newline at the end */
    JSON_SORTED = 1 << 1,   /* keys, by their bytes */
};

/* Appends `value`. Strings stay raw UTF-8, and a parsed number that is not an integer keeps its spelling. */
void json_write(struct buffer *out, struct json_object *value, unsigned style);
const char *json_format(struct json_object *value, unsigned style);
/* Formats `root` with JSON_INDENTED, and frees it. */
const char *json_finish(struct json_object *root);

#define JSON_CANONICAL_FORM "json/sorted-keys/compact/integers-only"
/* The digest_sha256 of that form. NULL if `value` holds a number that is not an integer. */
const char *json_canonical_digest(struct json_object *value);
