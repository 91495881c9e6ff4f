/* The parts of HTTP/1 syntax that requests and replies share (RFC 9110 section 5, RFC 9112 section 5). */
#pragma once

#include "base/format/codec.h"

enum { CRLF_BYTES = 2 };

/* Points into the bytes that were parsed. */
struct http_field {
    struct bytes name;
    struct bytes value; /* without the whitespace around it */
    struct bytes line;  /* the whole field line, with its CRLF */
};

static inline struct bytes http_span(const char *start, const char *end) {
    return (struct bytes){start, (size_t)(end - start)};
}

bool http_is_token(char byte);
/* These two ignore case. */
bool http_is(struct bytes text, const char *word);
bool http_starts_with(struct bytes text, const char *prefix);
/* For methods and versions, which are case-sensitive. */
bool http_is_exactly(struct bytes text, const char *word);

/* Where the line's CRLF starts. NULL if another control character, or `end`, comes first. */
const char *http_line_end(const char *at, const char *end);
/* Takes one field line off the front of `rest`. Rejects folding, and whitespace before the colon. */
MUST_USE bool http_take_field(struct bytes *rest, struct http_field *out);
/* The first of that name. */
bool http_find_field(struct bytes fields, const char *name, struct bytes *value);
/* Takes the next non-empty element off a comma-separated list. False if there is none. */
MUST_USE bool http_take_element(struct bytes *list, struct bytes *out);

/* The parts of a request's target before and after its first `?`. */
struct bytes http_path_of(struct bytes target);
struct bytes http_query_of(struct bytes target);

/* The rest allocate from the current arena. */
const char *http_lower(struct bytes text);
/* In lower case, and with `-` for `_`, since CGI and its heirs do not tell those apart. */
const char *http_name_for_servers(struct bytes name);

/* Both are decoded. The name is in lower case, and has lost any `[]`. */
struct http_parameter {
    const char *name, *value;
};

/* Takes the next off a query, in which `;` separates too, as it does for some servers. False if there is
 * none. */
MUST_USE bool http_take_parameter(struct bytes *query, struct http_parameter *out);
