#include "runner/receipts/tagged.h"

const char *tagged_text_at(struct json_object *from, const char *path) {
    struct json_object *value = json_at(from, path);
    return json_text_at(value, json_object_is_type(value, json_type_object) ? "value" : "");
}

bool tagged_is(struct json_object *from, const char *path, const char *text) {
    const char *found = tagged_text_at(from, path);
    return found && text_equal(found, text);
}
