/* Which real paths a learned policy may grant. */
#pragma once

#include "policy/spec.h"

struct grantable {
    const char *home; /* real; or NULL */
    strings projects;
    strings stores; /* credential stores, and what aasm itself hides */
};

/* Ordered. */
enum breadth {
    BREADTH_NARROW,
    BREADTH_BROAD, /* directly in `/`, or above a project, so that it holds much that is unrelated */
    BREADTH_NEVER, /* in or above a store, a home or above one, or a directory that the whole host shares */
};

struct grantable grantable_of(const struct file_spec *files);
enum breadth grantable_breadth(const struct grantable *grantable, const char *path);
/* The store that `path` lies in, or NULL. */
const char *grantable_store(const struct grantable *grantable, const char *path);
bool grantable_holds_a_home(const struct grantable *grantable, const char *path);
bool grantable_is_above_project(const struct grantable *grantable, const char *path);
/* Whether every run has a private directory at this path. */
bool path_is_scratch(const char *path);

/* With ${PROJECT} or ~ where it can. `project` and `home` may be NULL. */
const char *path_for_policy(const char *path, const char *project, const char *home);
