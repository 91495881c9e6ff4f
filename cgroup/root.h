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
    struct group_limits carried; /* those on aasm itself, which the tree would leave behind by moving there */
    const char *problem;         /* why there is none, or why it lacks a controller; with the cure */
    bool misnamed; /* the one that was named cannot be used, and nothing else may stand in for it */
    bool failed;   /* one was found, but did not work */
};

/* `named` may be NULL. Takes the first that has every controller that is `wanted`, or else the first of all.
 */
struct cgroup_root cgroup_root_find(const char *named, unsigned wanted);
/* The stricter of what is asked and what is carried. */
struct group_limits cgroup_root_limits(const struct cgroup_root *root, const struct group_limits *asked);
