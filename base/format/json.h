/* Builds json-c values. json_write.h turns them into text. */
#pragma once

#include "base/text.h"

#include <json-c/json_object.h>

/* Strings pass through text_printable, because paths need not be UTF-8. NULL becomes null. */
struct json_object *json_new_text(const char *text);
struct json_object *json_new_texts(const strings *texts);
/* These keep every byte, for text that is hashed or that a program will act on. */
struct json_object *json_new_exact_text(const char *text);
struct json_object *json_new_exact_texts(const strings *texts);
/* Each returns `value`, which `parent` now owns. */
struct json_object *json_set(struct json_object *parent, const char *key, struct json_object *value);
struct json_object *json_append(struct json_object *parent, struct json_object *value);
/* Gives `value` to the current arena, so that it can be shared like other memory. Returns it. */
struct json_object *json_keep(struct json_object *value);
