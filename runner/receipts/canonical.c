#include "runner/receipts/canonical.h"

#include "base/format/digest.h"

#include <json-c/json.h>

enum { FEW = 12, USUAL_BYTES = 24 << 10 };

static inline void add(struct buffer *out, const char *text) { buffer_add(out, text, strlen(text)); }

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

/* `depth` is negative for the canonical form, which has no white space. */
static bool add_value(struct buffer *out, struct json_object *value, int depth);

static void break_line(struct buffer *out, int depth) {
    static const char indent[] = "\n                ";
    if (depth >= 0) buffer_add(out, indent, strnlen(indent, 1 + 2 * (size_t)depth));
}

static bool add_members(struct buffer *out, const struct member *members, size_t count, const char *brackets,
                        int depth) {
    int inner = depth < 0 ? depth : depth + 1;
    buffer_add(out, brackets, 1);
    for (size_t i = 0; i < count; i++) {
        if (i) add(out, ",");
        break_line(out, inner);
        if (members[i].key) canonical_add_string(out, members[i].key, strlen(members[i].key));
        if (members[i].key) add(out, depth < 0 ? ":" : ": ");
        if (!add_value(out, members[i].value, inner)) return false;
    }
    if (count) break_line(out, depth);
    add(out, brackets + 1);
    return true;
}

static bool add_object(struct buffer *out, struct json_object *object, int depth) {
    size_t count = 0;
    struct member few[FEW],
        *members = json_object_object_length(object) <= FEW
                       ? few
                       : arena_alloc((size_t)json_object_object_length(object), sizeof *members);
    bool sorted = true;
    json_object_object_foreach(object, key, value) {
        sorted &= !count || strcmp(members[count - 1].key, key) < 0;
        members[count++] = (struct member){key, value};
    }
    if (!sorted) qsort(members, count, sizeof *members, compare_members);
    return add_members(out, members, count, "{}", depth);
}

static bool add_array(struct buffer *out, struct json_object *array, int depth) {
    size_t count = json_object_array_length(array);
    struct member *members = arena_alloc(count, sizeof *members);
    for (size_t i = 0; i < count; i++) members[i].value = json_object_array_get_idx(array, i);
    return add_members(out, members, count, "[]", depth);
}

static bool add_value(struct buffer *out, struct json_object *value, int depth) {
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
    case json_type_object: return add_object(out, value, depth);
    case json_type_array: return add_array(out, value, depth);
    case json_type_double: return false;
    }
    return true;
}

const char *canonical_digest_of_bytes(const char *data, size_t length) {
    return text_format("sha256:%s", digest_hex_of(data, length));
}

const char *canonical_digest(struct json_object *value) {
    struct buffer text = {0};
    return add_value(&text, value, -1) ? canonical_digest_of_bytes(text.data, text.length) : NULL;
}

const char *canonical_indented(struct json_object *value) {
    struct buffer text = {arena_alloc(USUAL_BYTES, 1), 0, USUAL_BYTES};
    if (!add_value(&text, value, 0)) return NULL;
    add(&text, "\n");
    return text.data;
}
