#include "base/format/json_read.h"

#include "base/fd.h"
#include "base/number.h"

#include <fcntl.h>
#include <json-c/json.h>
#include <stdlib.h>
#include <sys/stat.h>

bool json_read(const char *path, size_t limit, struct buffer *out, struct error *err) {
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

static uint32_t join_surrogates(uint32_t high, uint32_t low) {
    return 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff);
}

/* As PowerShell saves it. iconv's modules are out of a static program's reach. */
static struct buffer as_utf8(const uint8_t *data, size_t length) {
    struct buffer out = {0};
    bool little = length >= 2 && data[0] == 0xff && data[1] == 0xfe,
         big = length >= 2 && data[0] == 0xfe && data[1] == 0xff;
    size_t mark = length >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    buffer_add(&out, data + mark, little || big ? 0 : length - mark);
    for (size_t at = 2; (little || big) && at + 1 < length; at += 2) {
        uint32_t unit = (uint32_t)data[at + little] << 8 | data[at + big];
        uint32_t next = at + 3 < length ? (uint32_t)data[at + 2 + little] << 8 | data[at + 2 + big] : 0;
        bool pair = unit >> 10 == 0x36 && next >> 10 == 0x37;
        add_utf8(&out, pair ? join_surrogates(unit, next) : unit);
        at += pair ? 2 : 0;
    }
    return out;
}

/* The value of the \uXXXX at `at`, or 0. */
static uint32_t escaped_unit(const char *at) {
    return at[0] == '\\' && at[1] == 'u' && strspn(at + 2, "0123456789abcdefABCDEF") >= 4
               ? (uint32_t)strtoul((char[]){at[2], at[3], at[4], at[5], 0}, NULL, 16)
               : 0;
}

/* json-c 0.16 turns some escaped pairs, such as that of U+1D800, into U+FFFD. */
static struct buffer without_escaped_pairs(struct buffer text) {
    struct buffer out = {0};
    const char *copied = text.data;
    for (const char *at = copied; (at = strchr(at, '\\')) && at[1]; at = at < copied ? copied : at + 2) {
        uint32_t high = escaped_unit(at), low = high >> 10 == 0x36 ? escaped_unit(at + 6) : 0;
        if (low >> 10 != 0x37) continue;
        buffer_add(&out, copied, (size_t)(at - copied));
        add_utf8(&out, join_surrogates(high, low));
        copied = at + 12;
    }
    if (!out.length) return text;
    buffer_add(&out, copied, text.length - (size_t)(copied - text.data));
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

static const char *check_string(const char *quoted, size_t length) {
    uint32_t point = 0;
    for (size_t at = 0, step; at < length; at += step) {
        if (!(step = text_character(quoted + at, &point))) return "a string is not UTF-8";
        if (point < ' ') return "a string holds a control character; escape it, as in \\n";
    }
    return NULL;
}

static const char *check_number(const char *text) {
    static const char digits[] = "0123456789", malformed[] = "a number is malformed";
    uint64_t value = 0;
    bool negative = *text == '-';
    const char *whole = text + negative, *rest = whole + strspn(whole, digits);
    if (rest == whole || (*whole == '0' && rest > whole + 1)) return malformed;
    if (!*rest)
        return number_parse(whole, negative ? (uint64_t)INT64_MAX + 1 : UINT64_MAX, &value)
                   ? NULL
                   : "a number does not fit in 64 bits";
    if (*rest == '.' && strspn(rest + 1, digits)) rest += 1 + strspn(rest + 1, digits);
    if (*rest == 'e' || *rest == 'E') {
        rest += rest[1] == '+' || rest[1] == '-' ? 2 : 1;
        if (!strspn(rest, digits)) return malformed;
        rest += strspn(rest, digits);
    }
    return *rest ? malformed : NULL;
}

/* json-c has accepted it, but keeps the last of two equal keys and clamps large numbers, both in silence.
 * Even when strict, it takes NaN, Infinity and other spellings that are not JSON. */
static bool check_tokens(const struct buffer *text, struct error *err) {
    struct json_object *seen[MAX_JSON_DEPTH + 2] = {0};
    size_t depth = 0, length = 0;
    const char *problem = NULL, *at = text->data;
    for (; *at && !problem; at += length) {
        length = 1;
        if (*at == '"') {
            while (at[length] && at[length] != '"') length += at[length] == '\\' && at[length + 1] ? 2 : 1;
            length += at[length] != '\0';
            problem = check_string(at, length);
            if (!problem && at[length + strspn(at + length, " \t\r\n")] == ':')
                problem = check_key(text_slice(at, length), seen[depth]);
        } else if (*at == '{' && depth <= MAX_JSON_DEPTH) {
            seen[++depth] = json_object_new_object();
        } else if (*at == '}' && depth) {
            json_object_put(seen[depth--]);
        } else if (strchr("'/NI", *at)) {
            problem = "this is not JSON";
        } else if (strchr("-0123456789", *at)) {
            length = strspn(at, "+-.0123456789eE");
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
    if (!tokener) arena_exhausted();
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
        if (!masked) masked = memcpy(arena_alloc(text->length, 1), text->data, text->length);
        masked[i] = '?';
    }
    struct parsed strict = parse(masked ? masked : text->data, text->length, JSON_TOKENER_STRICT);
    if (!masked || strict.failure) return strict;
    json_object_put(strict.root);
    return parse(text->data, text->length, 0);
}

struct json_object *json_parse(const char *data, size_t length, struct error *err) {
    const struct buffer text = without_escaped_pairs(as_utf8((const uint8_t *)data, length));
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

struct json_object *json_at(struct json_object *from, const char *path) {
    for (const char *dot; from && (dot = strchr(path, '.')); path = dot + 1)
        from = json_object_object_get(from, text_slice(path, (size_t)(dot - path)));
    return *path ? json_object_object_get(from, path) : from;
}

const char *json_text_at(struct json_object *from, const char *path) {
    struct json_object *value = json_at(from, path);
    if (json_object_is_type(value, json_type_object)) value = json_object_object_get(value, "value");
    if (!json_object_is_type(value, json_type_string)) return NULL;
    const char *text = json_object_get_string(value);
    /* With a NUL inside, it would pass for its own start. */
    return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

bool json_is(struct json_object *from, const char *path, const char *text) {
    const char *found = json_text_at(from, path);
    return found && text_equal(found, text);
}

size_t json_count(struct json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}
