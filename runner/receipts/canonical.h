/* json/sorted-keys/compact/integers-only, the form in which a receipt is sealed. */
#pragma once

#include "base/format/json.h"

#define CANONICAL_FORM "json/sorted-keys/compact/integers-only"

void canonical_add_string(struct buffer *out, const char *text, size_t length);
/* `sha256:` and the hex digest. */
const char *canonical_digest_of_bytes(const char *data, size_t length);
/* These two return NULL if it holds a number that is not an integer. */
const char *canonical_digest(struct json_object *value);
const char *canonical_indented(struct json_object *value);
