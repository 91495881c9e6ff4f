/* Patterns of paths. `*` matches within one component, and `**` any number of components. Like a path in a
 * rule, a pattern covers everything beneath what it matches. Nothing here touches the file system. */
#pragma once

#include "base/text.h"

enum { MAX_PATTERN_COMPONENTS = 32 };

struct pattern {
    const char *base;        /* a directory, in which `*` has no meaning */
    const char *glob;        /* relative to it; "" matches `base` itself */
    uint32_t skips_packages; /* `**` does not match node_modules or site-packages */
};
typedef VEC(struct pattern) pattern_list;

struct pattern_match {
    bool covers;
    size_t depth;  /* if so, how many of the path's components make the shortest match */
    bool leads_to; /* otherwise: the pattern names the path as a directory on its way, and not by `**` */
    bool may_hold; /* something beneath the path could match */
};

/* Splits an absolute path before the first component that has a `*`. */
struct pattern pattern_split(const char *path);
/* NULL, or what is wrong with the part of a pattern that the user wrote. */
const char *pattern_problem(const char *text);
struct pattern_match pattern_match(const struct pattern *pattern, const char *path);
bool patterns_cover(const pattern_list *list, const char *path);
