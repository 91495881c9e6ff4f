/* Reads JSON, which may have been damaged or edited. */
#pragma once

#include "base/error.h"
#include "base/format/json.h"

enum { MAX_JSON_DEPTH = 32 };

/* The bytes of a regular file, as they are. */
MUST_USE bool json_read(const char *path, size_t limit, struct buffer *out, struct error *err);
/* Parses an object in UTF-8, with no duplicate key and no integer that would be rounded. `data[length]` must
 * be a NUL. Returns NULL on failure. */
struct json_object *json_parse(const char *data, size_t length, struct error *err);

/* These take a missing or mistyped value, and a NULL `from`. `path` is keys joined by dots. */
struct json_object *json_at(struct json_object *from, const char *path);
/* NULL unless it is a string. */
const char *json_text_at(struct json_object *from, const char *path);
bool json_is(struct json_object *from, const char *path, const char *text);
size_t json_count(struct json_object *array);

#define EACH_JSON(item, array)                                                                               \
    for (size_t item##_index = 0; item##_index < json_count(array); item##_index++)                          \
        for (struct json_object *item = json_object_array_get_idx(array, item##_index),                      \
                                **item##_once = &item;                                                       \
             item##_once; item##_once = NULL)
