#include "base/format/json.h"

struct json_object *json_new_exact_text(const char *text) {
    struct json_object *value = json_object_new_string(text);
    if (!value) arena_exhausted();
    return value;
}

struct json_object *json_new_exact_texts(const strings *texts) {
    struct json_object *array = json_object_new_array();
    EACH (text, texts) json_append(array, json_new_exact_text(*text));
    return array;
}

struct json_object *json_new_text(const char *text) {
    return text ? json_new_exact_text(text_printable(text)) : NULL;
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

static void release(void *value) { json_object_put(value); }

struct json_object *json_keep(struct json_object *value) {
    arena_on_free(release, value);
    return value;
}
