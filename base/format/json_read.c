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

/* A character past U+FFFF always has four bytes in UTF-8. */
static void add_escaped_pair(struct buffer *out, uint32_t high, uint32_t low) {
    uint32_t point = 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff);
    const uint8_t bytes[] = {(uint8_t)(0xf0 | point >> 18), 0x80 | (point >> 12 & 0x3f),
                             0x80 | (point >> 6 & 0x3f), 0x80 | (point & 0x3f)};
    buffer_add(out, bytes, sizeof bytes);
}

/* The value of the \uXXXX at `at`, or 0. */
static uint32_t escaped_unit(const char *at) {
    return at[0] == '\\' && at[1] == 'u' && strspn(at + 2, "0123456789abcdefABCDEF") >= 4
               ? (uint32_t)strtoul((char[]){at[2], at[3], at[4], at[5], 0}, NULL, 16)
               : 0;
}

/* json-c 0.16 turns some escaped pairs, such as that of U+1D800, into U+FFFD. */
static const char *without_escaped_pairs(const char *text) {
    struct buffer out = {0};
    const char *copied = text;
    for (const char *at = copied; (at = strchr(at, '\\')) && at[1]; at = at < copied ? copied : at + 2) {
        uint32_t high = escaped_unit(at), low = high >> 10 == 0x36 ? escaped_unit(at + 6) : 0;
        if (low >> 10 != 0x37) continue;
        buffer_add(&out, copied, (size_t)(at - copied));
        add_escaped_pair(&out, high, low);
        copied = at + 12;
    }
    if (!out.length) return text;
    buffer_add(&out, copied, strlen(copied));
    return out.data;
}

static bool fail_at(const char *text, size_t offset, const char *problem, struct error *err) {
    size_t line = 1;
    for (size_t i = 0; i < offset && text[i]; i++) line += text[i] == '\n';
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
    for (size_t at = 0; at < length; at++)
        if ((unsigned char)quoted[at] < ' ')
            return "a string holds a control character; escape it, as in \\n";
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

/* Runs after json-c has accepted the text. json-c silently keeps the last of two equal keys and clamps large
 * numbers. Even when strict, it accepts NaN, Infinity and other spellings that are not JSON. */
static bool check_tokens(const char *text, struct error *err) {
    struct json_object *seen[MAX_JSON_DEPTH + 2] = {0};
    size_t depth = 0, length = 0;
    const char *problem = NULL, *at = text;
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
    return !problem || fail_at(text, (size_t)(at - text), problem, err);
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
static struct parsed parse_strictly(const char *text, size_t length) {
    char *masked = NULL;
    for (size_t i = 0; i < length; i++) {
        if (!(text[i] & 0x80)) continue;
        if (!masked) masked = text_slice(text, length);
        masked[i] = '?';
    }
    struct parsed strict = parse(masked ? masked : text, length, JSON_TOKENER_STRICT);
    if (!masked || strict.failure) return strict;
    json_object_put(strict.root);
    return parse(text, length, 0);
}

/* NULL, or what is wrong. */
static const char *check_parsed(const struct parsed *parsed, size_t length) {
    if (parsed->failure == json_tokener_continue) return "it ends too soon; it has been cut short";
    if (parsed->failure == json_tokener_error_parse_number)
        return "a number is malformed, or does not fit in 64 bits";
    if (parsed->failure) return text_format("it is not JSON: %s", json_tokener_error_desc(parsed->failure));
    if (parsed->end < length) return "something follows the JSON";
    return json_object_is_type(parsed->root, json_type_object) ? NULL : "it is not a JSON object";
}

struct json_object *json_parse(const char *data, size_t length, struct error *err) {
    const char *text = text_from_utf8(data, length);
    if (!text) {
        fail_at(data, text_utf8_span(data), NOT_UTF8, err);
        return NULL;
    }
    text = without_escaped_pairs(text);
    length = strlen(text);
    const struct parsed parsed = parse_strictly(text, length);
    const char *problem = check_parsed(&parsed, length);
    if (problem)
        fail_at(text, parsed.end, problem, err);
    else if (check_tokens(text, err))
        return parsed.root;
    json_object_put(parsed.root);
    return NULL;
}

struct json_object *json_at(struct json_object *from, const char *path) {
    for (const char *dot; from && (dot = strchr(path, '.')); path = dot + 1)
        from = json_object_object_get(from, text_slice(path, (size_t)(dot - path)));
    return *path ? json_object_object_get(from, path) : from;
}

const char *json_text_at(struct json_object *from, const char *path) {
    struct json_object *value = json_at(from, path);
    if (!json_object_is_type(value, json_type_string)) return NULL;
    const char *text = json_object_get_string(value);
    /* A string with a NUL inside would compare equal to its own prefix. */
    return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

bool json_is(struct json_object *from, const char *path, const char *text) {
    const char *found = json_text_at(from, path);
    return found && text_equal(found, text);
}

size_t json_count(struct json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}
