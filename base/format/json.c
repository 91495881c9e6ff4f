#include "base/format/json.h"

struct json_object *json_new_text(const char *text) {
    if (!text) return NULL;
    struct json_object *value = json_object_new_string(text_printable(text));
    if (!value) arena_exhausted();
    return value;
}

struct json_object *json_new_texts(const strings *texts) {
    struct json_object *array = json_object_new_array();
    EACH (text, texts) json_append(array, json_new_text(*text));
    return array;
}

struct json_object *json_set(struct json_object *parent, const char *key, struct json_object *value) {
    if (!parent || json_object_object_add(parent, key, value) != 0) arena_exhausted();
    return value;
}

struct json_object *json_append(struct json_object *parent, struct json_object *value) {
    if (!parent || json_object_array_add(parent, value) != 0) arena_exhausted();
    return value;
}

const char *json_finish(struct json_object *root) {
    const char *rendered = json_object_to_json_string_ext(
        root, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE);
    if (!rendered) arena_exhausted();
    const char *text = text_format("%s\n", rendered);
    json_object_put(root);
    return text;
}

static void release(void *value) { json_object_put(value); }

struct json_object *json_keep(struct json_object *value) {
    arena_on_free(release, value);
    return value;
}
