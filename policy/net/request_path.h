/* Compares the path of an HTTP request with a pattern, in each way that a server might read it. */
#pragma once

#include "base/format/codec.h"

enum { MAX_REQUEST_PATH_BYTES = 8 << 10, MAX_RULE_COMPONENTS = 24 };

enum path_reading {
    READING_LITERAL, /* an encoded slash is part of its segment */
    READING_DECODED,
    READING_LENIENT, /* decoded again and again, up to an encoded ? or #, and without ;parameters */
    READING_COUNT,
};

struct request_path {
    const char *readings[READING_COUNT];
    bool is_scoped_name; /* its only encoded slashes are those of npm's @scope%2fname */
};

/* `path` has no query. Returns NULL, or why no rule can allow it. */
const char *request_path_read(struct bytes path, struct request_path *out);
/* NULL, or what is wrong with a rule's pattern, and the cure. */
const char *request_path_pattern_problem(const char *pattern);
/* `*` matches within one segment, and `**` any number of segments. Empty segments do not count. */
bool request_path_matches(const struct request_path *path, const char *pattern);
/* The same for a name whose parts are joined by slashes, and which has no encoding, such as a ref. */
bool name_matches(const char *name, const char *pattern);
/* Decodes each %XX, and leaves any other % as it is. A NUL becomes \x01. */
const char *percent_decoded(struct bytes text);
