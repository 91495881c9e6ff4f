#include "netns/proxy/http/syntax.h"

#include "policy/net/request_path.h"

#include <ctype.h>
#include <strings.h>

bool http_is_token(char byte) {
    return isalnum((unsigned char)byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
}

bool http_starts_with(struct bytes text, const char *prefix) {
    return text.length >= strlen(prefix) && strncasecmp(text.data, prefix, strlen(prefix)) == 0;
}

bool http_is(struct bytes text, const char *word) {
    return text.length == strlen(word) && http_starts_with(text, word);
}

bool http_is_exactly(struct bytes text, const char *word) {
    return text.length == strlen(word) && memcmp(text.data, word, text.length) == 0;
}

const char *http_line_end(const char *at, const char *end) {
    while (at < end && (*at == '\t' || !iscntrl((unsigned char)*at))) at++;
    return end - at >= CRLF_BYTES && at[0] == '\r' && at[1] == '\n' ? at : NULL;
}

static struct bytes trimmed(const char *start, const char *end) {
    while (start < end && isblank((unsigned char)*start)) start++;
    while (start < end && isblank((unsigned char)end[-1])) end--;
    return http_span(start, end);
}

bool http_take_field(struct bytes *rest, struct http_field *out) {
    const char *start = rest->data, *limit = start + rest->length;
    const char *end = http_line_end(start, limit), *colon = start;
    if (!end) return false;
    while (http_is_token(*colon)) colon++;
    if (colon == start || *colon != ':') return false;
    out->name = http_span(start, colon);
    out->value = trimmed(colon + 1, end);
    out->line = http_span(start, end + CRLF_BYTES);
    *rest = http_span(end + CRLF_BYTES, limit);
    return true;
}

bool http_take_element(struct bytes *list, struct bytes *out) {
    while (list->length) {
        const char *start = list->data, *end = start + list->length;
        const char *comma = memchr(start, ',', list->length);
        *out = trimmed(start, comma ? comma : end);
        *list = http_span(comma ? comma + 1 : end, end);
        if (out->length) return true;
    }
    return false;
}

bool http_find_field(struct bytes fields, const char *name, struct bytes *value) {
    for (struct http_field field; fields.length && http_take_field(&fields, &field);) {
        if (!http_is(field.name, name)) continue;
        *value = field.value;
        return true;
    }
    return false;
}

struct bytes http_path_of(struct bytes target) {
    const char *mark = memchr(target.data, '?', target.length);
    return mark ? http_span(target.data, mark) : target;
}

struct bytes http_query_of(struct bytes target) {
    const char *mark = memchr(target.data, '?', target.length),
               *end = (const char *)target.data + target.length;
    return http_span(mark ? mark + 1 : end, end);
}

const char *http_lower(struct bytes text) {
    char *lower = text_slice(text.data, text.length);
    for (char *at = lower; *at; at++) *at = (char)tolower((unsigned char)*at);
    return lower;
}

const char *http_name_for_servers(struct bytes name) { return text_replace(http_lower(name), "_", "-"); }

bool http_take_parameter(struct bytes *query, struct http_parameter *out) {
    if (!query->length) return false;
    const char *start = query->data, *end = start + query->length, *stop = start;
    while (stop < end && *stop != '&' && *stop != ';') stop++;
    const char *equals = memchr(start, '=', (size_t)(stop - start)),
               *name = text_trim(
                   text_replace(percent_decoded(http_span(start, equals ? equals : stop)), "+", " "));
    *out = (struct http_parameter){http_lower((struct bytes){name, strcspn(name, "[")}),
                                   equals ? percent_decoded(http_span(equals + 1, stop)) : ""};
    *query = http_span(stop < end ? stop + 1 : end, end);
    return true;
}
