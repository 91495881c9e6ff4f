#include "policy/net/request_path.h"

#include "base/pattern.h"

#include <ctype.h>

enum { MAX_DECODINGS = 4 };

/* No path has a control character, so these stand for an encoded slash, and for the end. */
#define INNER_SLASH "\x02"
#define END "\x03"

static bool is_escape(const char *at, const char *end) {
    return end - at >= 3 && *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
}

const char *percent_decoded(struct bytes text) {
    char *decoded = arena_alloc(text.length + 1, 1), *to = decoded;
    for (const char *at = text.data, *end = at + text.length; at < end; to++) {
        bool escaped = is_escape(at, end);
        *to = (char)(escaped ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        if (!*to) *to = '\x01';
        at += escaped ? 3 : 1;
    }
    return decoded;
}

static const char *decoded(const char *text) { return percent_decoded((struct bytes){text, strlen(text)}); }

static const char *without_parameters(const char *path) {
    struct buffer out = {0};
    const strings segments = text_split(path, '/');
    EACH (segment, &segments) buffer_printf(&out, "/%.*s", (int)strcspn(*segment, ";"), *segment);
    return buffer_text(&out);
}

/* Windows drops the spaces and dots at the end of a name, and so do some servers. */
static bool has_dot_segment(const char *path) {
    const strings segments = text_split(path, '/');
    EACH (segment, &segments)
        if (**segment == '.' && strspn(*segment, ". ") >= strcspn(*segment, ";?#")) return true;
    return false;
}

static bool has_control(const char *text) {
    while (*text && !iscntrl((unsigned char)*text)) text++;
    return *text;
}

static bool is_scoped_name(const char *literal) {
    const strings segments = text_split(literal, '/');
    EACH (segment, &segments) {
        const char *slash = strchr(*segment, *INNER_SLASH);
        if (slash && (**segment != '@' || strchr(slash + 1, *INNER_SLASH))) return false;
    }
    return strchr(literal, *INNER_SLASH);
}

const char *request_path_read(struct bytes path, struct request_path *out) {
    if (path.length > MAX_REQUEST_PATH_BYTES) return "its path is longer than 8 KiB";
    const char *text = path.length ? text_slice(path.data, path.length) : "/", *once = decoded(text),
               *fully = once;
    if (*text != '/' || text[1] == '/' || strchr(text, '#')) return "its target is not a plain path";
    for (const char *at = text, *end = text + strlen(text); (at = strchr(at, '%')); at++)
        if (!is_escape(at, end)) return "its path has a % that encodes nothing";
    for (int decodings = 1; !text_equal(fully, decoded(fully)); decodings++) {
        if (decodings == MAX_DECODINGS) return "its path is encoded more than 4 times";
        fully = decoded(fully);
    }
    if (has_control(fully) || fully[text_utf8_span(fully)])
        return "its path has a control character, or is not UTF-8";
    if (strchr(fully, '\\')) return "its path has a backslash, which some servers take for a slash";
    if (has_dot_segment(fully)) return "its path has a dot segment";
    const char *literal = decoded(text_replace(text_replace(text, "%2f", INNER_SLASH), "%2F", INNER_SLASH));
    *out = (struct request_path){{literal, once, without_parameters(text_slice(fully, strcspn(fully, "?#")))},
                                 is_scoped_name(literal)};
    return NULL;
}

const char *request_path_pattern_problem(const char *pattern) {
    struct request_path path;
    if (*pattern != '/') return "a path starts with /; write /** for every path";
    if (strpbrk(pattern, "?#")) return "a rule looks at the path alone; leave out what follows ? or #";
    const char *problem = request_path_read((struct bytes){pattern, strlen(pattern)}, &path);
    if (problem) return text_format("no request could match it, since %s", problem);
    if (strcasestr(pattern, "%2a")) return "* is always a wildcard; write it plainly";
    const strings segments = text_split(path.readings[READING_DECODED], '/');
    EACH (segment, &segments)
        if (strstr(*segment, "**") && !text_equal(*segment, "**"))
            return "** has to be a whole segment; write /a/** for all beneath /a";
    return text_split(path.readings[READING_LENIENT], '/').count > MAX_RULE_COMPONENTS ||
                   segments.count > MAX_RULE_COMPONENTS
               ? text_format("a pattern has at most %d segments; end it with **", MAX_RULE_COMPONENTS)
               : NULL;
}

/* A pattern of files covers all beneath what it matches, so both get a last component that nothing else has.
 */
bool name_matches(const char *name, const char *pattern) {
    const struct pattern whole = {"/", text_format("%s/" END, pattern), false};
    return pattern_match(&whole, text_format("/%s/" END, name)).covers;
}

bool request_path_matches(const struct request_path *path, const char *pattern) {
    ARENA_SCOPE;
    struct request_path wanted;
    bool matches[READING_COUNT];
    if (request_path_read((struct bytes){pattern, strlen(pattern)}, &wanted)) return false;
    for (enum path_reading reading = 0; reading < READING_COUNT; reading++)
        matches[reading] = name_matches(path->readings[reading], wanted.readings[reading]);
    bool as_decoded = matches[READING_DECODED] && matches[READING_LENIENT];
    return path->is_scoped_name ? matches[READING_LITERAL] || as_decoded
                                : matches[READING_LITERAL] && as_decoded;
}
