/* What the supervisor tells the file mediator at launch. docs/internals/guard.md describes the whole. */
#pragma once

#include "base/format/codec.h"
#include "base/pattern.h"

/* The last three are in order of strength. */
enum guard_kind {
    GUARD_NO_SYMLINK, /* neither the path nor a directory above it may become a symlink */
    GUARD_KEEP,       /* it may not be removed or renamed */
    GUARD_WORKTREE,   /* git's record of a worktree that the program cannot see */
    GUARD_PROTECT,    /* a change goes to a held version, or else is refused */
    GUARD_READ_ONLY,
    GUARD_DENY,
    GUARD_KIND_COUNT,
};

struct guard_rule {
    uint32_t kind;
    uint32_t origin;      /* by which the supervisor finds the policy's rule */
    uint32_t git_control; /* instead of its pattern, it covers what git acts on in every repository */
    struct pattern pattern;
    pattern_list lifted;
};
typedef VEC(struct guard_rule) guard_rules;

enum redirect_kind {
    REDIRECT_DIRECTORY,     /* the mediator makes it when it is first named */
    REDIRECT_USER_DATABASE, /* the supervisor does */
    REDIRECT_SETTINGS,      /* a file of the private home, which may be absent */
};

/* A real path, and what stands in for it. */
struct redirect {
    const char *from, *to;
    uint32_t kind;
};

struct recording_plan {
    const char *project;       /* as the program sees it; "" if its changes are not recorded */
    const char *git_directory; /* outside it, and recorded too; or "" */
    uint32_t is_staged;        /* so nothing else writes there */
    uint32_t is_overlay;
    uint32_t has_only_own_ids; /* the overlay cannot copy up what has another user or group */
};

/* What serves the files to a guest, if the program is a guest's runtime. */
enum file_server {
    FILE_SERVER_NONE,
    FILE_SERVER_PLAIN, /* virtiofsd, or QEMU's 9p */
    FILE_SERVER_GOFER, /* gVisor's. It makes mounts, which Landlock would forbid, and is root of a user
                          namespace */
};

struct guard_plan {
    uint32_t file_server;
    uint32_t rule_groups; /* of the built-in filter; with mounts, only those that the guard needs */
    uint32_t has_mounts;  /* they show the program only what it may reach, and stop writes elsewhere */
    uint32_t holds;       /* the supervisor can mount held versions */
    guard_rules rules;
    strings views;          /* that are mounted at launch */
    const char *git_ignore; /* the global ignore file of a private home, or "" */
    const char *rundir;     /* or "" */
    VEC(struct redirect) redirects;
    strings host_entries; /* the entries of redirected directories that stay the host's */
    strings git_configs;  /* that hold a secret, or that git includes from outside the grants */
    struct recording_plan recording;
};

void code_guard_plan(struct codec *codec, struct guard_plan *plan);
