#include "base/format/json_write.h"

#include "base/format/digest.h"

#include <json-c/json.h>

/* Objects with no more members than this are sorted on the stack. */
enum { FEW_MEMBERS = 12 };

struct writer {
    struct buffer *out;
    unsigned style, depth;
    bool wrote_double;
};

struct member {
    const char *key; /* NULL in an array */
    struct json_object *value;
};

static void write_value(struct writer *writer, struct json_object *value);

static inline void add(struct buffer *out, const char *text) { buffer_add(out, text, strlen(text)); }

static void write_string(struct buffer *out, const char *text, size_t length) {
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

static void break_line(const struct writer *writer) {
    if (!(writer->style & JSON_INDENTED)) return;
    add(writer->out, "\n");
    for (unsigned i = 0; i < writer->depth; i++) add(writer->out, "  ");
}

static void write_members(struct writer *writer, const struct member *members, size_t count,
                          const char *brackets) {
    buffer_add(writer->out, brackets, 1);
    writer->depth++;
    for (size_t i = 0; i < count; i++) {
        if (i) add(writer->out, ",");
        break_line(writer);
        if (members[i].key) {
            write_string(writer->out, members[i].key, strlen(members[i].key));
            add(writer->out, writer->style & JSON_INDENTED ? ": " : ":");
        }
        write_value(writer, members[i].value);
    }
    writer->depth--;
    if (count) break_line(writer);
    buffer_add(writer->out, brackets + 1, 1);
}

static int compare_members(const void *a, const void *b) {
    return strcmp(((const struct member *)a)->key, ((const struct member *)b)->key);
}

static void write_object(struct writer *writer, struct json_object *object) {
    size_t length = (size_t)json_object_object_length(object), count = 0;
    struct member few[FEW_MEMBERS],
        *members = length <= FEW_MEMBERS ? few : arena_alloc(length, sizeof *members);
    bool sorted = true;
    json_object_object_foreach(object, key, value) {
        sorted &= !count || strcmp(members[count - 1].key, key) < 0;
        members[count++] = (struct member){key, value};
    }
    if (writer->style & JSON_SORTED && !sorted) qsort(members, count, sizeof *members, compare_members);
    write_members(writer, members, count, "{}");
}

static void write_array(struct writer *writer, struct json_object *array) {
    size_t count = json_object_array_length(array);
    struct member *members = arena_alloc(count, sizeof *members);
    for (size_t i = 0; i < count; i++) members[i].value = json_object_array_get_idx(array, i);
    write_members(writer, members, count, "[]");
}

static void write_value(struct writer *writer, struct json_object *value) {
    struct buffer *out = writer->out;
    switch (json_object_get_type(value)) {
    case json_type_null: add(out, "null"); break;
    case json_type_boolean: add(out, json_object_get_boolean(value) ? "true" : "false"); break;
    case json_type_int:
        if (json_object_get_int64(value) < 0)
            buffer_printf(out, "%jd", (intmax_t)json_object_get_int64(value));
        else
            buffer_printf(out, "%ju", (uintmax_t)json_object_get_uint64(value));
        break;
    case json_type_double:
        /* json-c remembers the text that it parsed. */
        add(out, json_object_get_string(value));
        writer->wrote_double = true;
        break;
    case json_type_string:
        write_string(out, json_object_get_string(value), (size_t)json_object_get_string_len(value));
        break;
    case json_type_object: write_object(writer, value); break;
    case json_type_array: write_array(writer, value); break;
    }
}

void json_write(struct buffer *out, struct json_object *value, unsigned style) {
    struct writer writer = {.out = out, .style = style};
    write_value(&writer, value);
    break_line(&writer);
}

const char *json_format(struct json_object *value, unsigned style) {
    struct buffer text = {0};
    json_write(&text, value, style);
    return text.data;
}

const char *json_finish(struct json_object *root) {
    const char *text = json_format(root, JSON_INDENTED);
    json_object_put(root);
    return text;
}

const char *json_canonical_digest(struct json_object *value) {
    struct buffer text = {0};
    struct writer writer = {.out = &text, .style = JSON_SORTED};
    write_value(&writer, value);
    return writer.wrote_double ? NULL : digest_sha256(text.data, text.length);
}
