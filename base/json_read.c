#include "base/json_read.h"

#include "base/fd.h"
#include "base/number.h"

#include <fcntl.h>
#include <json-c/json.h>
#include <sys/stat.h>

bool document_read(const char *path, size_t limit, struct buffer *out, struct error *err) {
    SCOPED_FD fd = open(path, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) return error_set(err, errno, "cannot read %s", path);
    if (!S_ISREG(status.st_mode)) return error_set(err, 0, "%s is not a regular file", path);
    if (fd_read_all(fd, limit, out)) return true;
    return errno == EFBIG
               ? error_set(err, 0, "%s is larger than %zu MiB, so aasm did not write it", path, limit >> 20)
               : error_set(err, errno, "cannot read %s", path);
}

static void add_utf8(struct buffer *out, uint32_t point) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int tails = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    for (int i = tails; i >= 0; i--)
        buffer_add(out,
                   &(uint8_t){(uint8_t)(i == tails ? leads[tails] | point >> 6 * i
                                                   : 0x80 | (point >> 6 * i & 0x3f))},
                   1);
}

/* As PowerShell saves it. iconv's modules are out of a static program's reach. */
static struct buffer as_utf8(const uint8_t *data, size_t length) {
    struct buffer out = {0};
    bool little = length >= 2 && data[0] == 0xff && data[1] == 0xfe,
         big = length >= 2 && data[0] == 0xfe && data[1] == 0xff;
    size_t mark = length >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    buffer_add(&out, data + mark, little || big ? 0 : length - mark);
    for (size_t at = 2, high = 0; (little || big) && at + 1 < length; at += 2) {
        uint32_t unit = (uint32_t)data[at + little] << 8 | data[at + big];
        if (high || unit >> 10 != 0x36)
            add_utf8(&out, high ? 0x10000 + (uint32_t)((high & 0x3ff) << 10) + (unit & 0x3ff) : unit);
        high = !high && unit >> 10 == 0x36 ? unit : 0;
    }
    return out;
}

static bool fail_at(const struct buffer *text, size_t offset, const char *problem, struct error *err) {
    size_t line = 1;
    for (size_t i = 0; i < offset && i < text->length; i++) line += text->data[i] == '\n';
    return error_set(err, 0, "line %zu: %s", line, problem);
}

static const char *check_key(const char *quoted, struct json_object *seen) {
    struct json_object *key = strchr(quoted, '\\')
                                  ? json_tokener_parse(quoted)
                                  : json_object_new_string_len(quoted + 1, (int)strlen(quoted) - 2);
    const char *name = key ? json_object_get_string(key) : "", *problem = NULL;
    if (!key || strlen(name) != (size_t)json_object_get_string_len(key))
        problem = "a key holds a NUL";
    else if (json_object_object_get_ex(seen, name, NULL))
        problem = text_format("the key %.80s appears twice, so readers would disagree on its value", quoted);
    else
        json_set(seen, name, NULL);
    json_object_put(key);
    return problem;
}

static const char *check_number(const char *text) {
    uint64_t value = 0;
    bool negative = *text == '-';
    return text[negative + strspn(text + negative, "0123456789")] ||
                   number_parse(text + negative, negative ? INT64_MAX : UINT64_MAX, &value)
               ? NULL
               : "a number does not fit in 64 bits";
}

/* json-c has accepted it, but keeps the last of two equal keys and clamps large numbers, both in silence. */
static bool check_tokens(const struct buffer *text, struct error *err) {
    struct json_object *seen[MAX_JSON_DEPTH + 2] = {0};
    size_t depth = 0, length = 0;
    const char *problem = NULL, *at = text->data;
    for (; *at && !problem; at += length) {
        length = strchr("-0123456789", *at) ? strspn(at, "+-.0123456789eE") : 1;
        if (*at == '"') {
            while (at[length] && at[length] != '"') length += at[length] == '\\' && at[length + 1] ? 2 : 1;
            length += at[length] != '\0';
            if (at[length + strspn(at + length, " \t\r\n")] == ':')
                problem = check_key(text_slice(at, length), seen[depth]);
        } else if (*at == '{' && depth <= MAX_JSON_DEPTH) {
            seen[++depth] = json_object_new_object();
        } else if (*at == '}' && depth) {
            json_object_put(seen[depth--]);
        } else if (*at == '\'' || *at == '/') {
            problem = "this is not JSON";
        } else if (length > 1) {
            problem = check_number(text_slice(at, length));
        }
    }
    while (depth) json_object_put(seen[depth--]);
    return !problem || fail_at(text, (size_t)(at - text->data), problem, err);
}

struct parsed {
    struct json_object *root;
    enum json_tokener_error failure;
    size_t end;
};

static struct parsed parse(const char *data, size_t length, int flags) {
    struct json_tokener *tokener = json_tokener_new_ex(MAX_JSON_DEPTH);
    if (!tokener) mem_exhausted();
    json_tokener_set_flags(tokener, flags);
    struct parsed parsed = {.root = json_tokener_parse_ex(tokener, data, (int)length)};
    parsed.failure = json_tokener_get_error(tokener);
    parsed.end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    return parsed;
}

/* json-c 0.18, when strict, takes every byte past ASCII for a control character. So it judges the syntax with
 * those masked, and then reads the real text leniently. */
static struct parsed parse_strictly(const struct buffer *text) {
    char *masked = NULL;
    for (size_t i = 0; i < text->length; i++) {
        if (!(text->data[i] & 0x80)) continue;
        if (!masked) masked = memcpy(mem_alloc(text->length, 1), text->data, text->length);
        masked[i] = '?';
    }
    struct parsed strict = parse(masked ? masked : text->data, text->length, JSON_TOKENER_STRICT);
    if (!masked || strict.failure) return strict;
    json_object_put(strict.root);
    return parse(text->data, text->length, JSON_TOKENER_VALIDATE_UTF8);
}

struct json_object *document_parse(const char *data, size_t length, struct error *err) {
    const struct buffer text = as_utf8((const uint8_t *)data, length);
    const struct parsed parsed = parse_strictly(&text);
    struct json_object *root = parsed.root;
    const char *problem =
        parsed.failure == json_tokener_continue ? "it ends too soon; it has been cut short"
        : parsed.failure == json_tokener_error_parse_number
            ? "a number is malformed, or does not fit in 64 bits"
        : parsed.failure ? text_format("it is not JSON: %s", json_tokener_error_desc(parsed.failure))
        : parsed.end < text.length || strlen(text.data) < text.length ? "something follows the JSON"
        : !json_object_is_type(root, json_type_object)                ? "it is not a JSON object"
                                                                      : NULL;
    if (problem ? fail_at(&text, parsed.end, problem, err) : check_tokens(&text, err)) return root;
    json_object_put(root);
    return NULL;
}

struct json_object *document_at(struct json_object *from, const char *path) {
    for (const char *dot; from && (dot = strchr(path, '.')); path = dot + 1)
        from = json_object_object_get(from, text_slice(path, (size_t)(dot - path)));
    return *path ? json_object_object_get(from, path) : from;
}

const char *document_text(struct json_object *from, const char *path) {
    struct json_object *value = document_at(from, path);
    if (json_object_is_type(value, json_type_object)) value = json_object_object_get(value, "value");
    if (!json_object_is_type(value, json_type_string)) return NULL;
    const char *text = json_object_get_string(value);
    /* With a NUL inside, it would pass for its own start. */
    return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

bool document_is(struct json_object *from, const char *path, const char *text) {
    const char *found = document_text(from, path);
    return found && text_equal(found, text);
}

size_t document_count(struct json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}
