/* Finds a cgroup v2 subtree that is ours to manage. Changes nothing. */
#pragma once

#include "cgroup/files.h"
#include "cgroup/hierarchy.h"

#define CGROUP_SOURCES(X)                                                                                    \
    X(CGROUP_NONE, "none") X(CGROUP_NAMED, "named") X(CGROUP_OWN, "own") X(CGROUP_SYSTEMD, "systemd")
enum cgroup_source { CGROUP_SOURCES(AS_ENUM) };
extern const char *const cgroup_source_tokens[];

struct cgroup_root {
    enum cgroup_source source;
    struct hierarchy hierarchy;
    const char *path; /* NULL if systemd has yet to make it */
    unsigned controllers;
    struct group_limits carried; /* aasm's own limits, which the sandbox would escape there */
    const char *problem;         /* why there is none, or why it lacks a controller; with the cure */
    bool misnamed;               /* AASM_CGROUP_ROOT cannot be used, so there is no fallback */
    bool failed;                 /* one was found, but did not work */
};

/* Returns the first usable subtree that has every `wanted` controller, or else the first usable one. `named`
 * is the value of AASM_CGROUP_ROOT, or NULL. */
struct cgroup_root cgroup_root_find(const char *named, unsigned wanted);
/* For each limit, the stricter of `asked` and `root->carried`. */
struct group_limits cgroup_root_limits(const struct cgroup_root *root, const struct group_limits *asked);
