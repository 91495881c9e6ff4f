/* A receipt's body tags most of its texts, as in {"kind": "token", "value": "ipc"}. */
#pragma once

#include "base/format/json_read.h"

/* As json_text_at and json_is, but these also accept a tagged text. */
const char *tagged_text_at(struct json_object *from, const char *path);
bool tagged_is(struct json_object *from, const char *path, const char *text);
