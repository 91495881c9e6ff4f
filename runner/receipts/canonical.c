#include "runner/receipts/canonical.h"

#include "base/digest.h"

#include <json-c/json.h>

static void add(struct buffer *out, const char *text) { buffer_add(out, text, strlen(text)); }

void canonical_add_string(struct buffer *out, const char *text, size_t length) {
    static const char plain[] = "\"\\\b\f\n\r\t", escaped[] = "\"\\bfnrt";
    size_t start = 0;
    add(out, "\"");
    for (size_t at = 0; at < length; at++) {
        unsigned char byte = (unsigned char)text[at];
        if (byte >= ' ' && byte != '"' && byte != '\\') continue;
        const char *known = byte ? strchr(plain, byte) : NULL;
        buffer_add(out, text + start, at - start);
        add(out, known ? (char[]){'\\', escaped[known - plain], '\0'} : text_format("\\u%04x", byte));
        start = at + 1;
    }
    buffer_add(out, text + start, length - start);
    add(out, "\"");
}

struct member {
    const char *key;
    struct json_object *value;
};

static int compare_members(const void *a, const void *b) {
    return strcmp(((const struct member *)a)->key, ((const struct member *)b)->key);
}

static bool add_object(struct buffer *out, struct json_object *object) {
    size_t count = 0;
    struct member *members = mem_alloc((size_t)json_object_object_length(object), sizeof *members);
    json_object_object_foreach(object, key, value) members[count++] = (struct member){key, value};
    qsort(members, count, sizeof *members, compare_members);
    add(out, "{");
    for (size_t i = 0; i < count; i++) {
        if (i) add(out, ",");
        canonical_add_string(out, members[i].key, strlen(members[i].key));
        add(out, ":");
        if (!canonical_add(out, members[i].value)) return false;
    }
    add(out, "}");
    return true;
}

static bool add_array(struct buffer *out, struct json_object *array) {
    add(out, "[");
    for (size_t i = 0; i < json_object_array_length(array); i++) {
        if (i) add(out, ",");
        if (!canonical_add(out, json_object_array_get_idx(array, i))) return false;
    }
    add(out, "]");
    return true;
}

bool canonical_add(struct buffer *out, struct json_object *value) {
    switch (json_object_get_type(value)) {
    case json_type_null: add(out, "null"); break;
    case json_type_boolean: add(out, json_object_get_boolean(value) ? "true" : "false"); break;
    case json_type_int:
        add(out, json_object_get_int64(value) < 0
                     ? text_format("%jd", (intmax_t)json_object_get_int64(value))
                     : text_format("%ju", (uintmax_t)json_object_get_uint64(value)));
        break;
    case json_type_string:
        canonical_add_string(out, json_object_get_string(value), (size_t)json_object_get_string_len(value));
        break;
    case json_type_object: return add_object(out, value);
    case json_type_array: return add_array(out, value);
    case json_type_double: return false;
    }
    return true;
}

const char *canonical_digest_of_bytes(const char *data, size_t length) {
    return text_format("sha256:%s", digest_hex_of(data, length));
}

const char *canonical_digest(struct json_object *value) {
    struct buffer text = {0};
    return canonical_add(&text, value) ? canonical_digest_of_bytes(text.data, text.length) : NULL;
}
