/* What the file mediator asks of the supervisor, one datagram at a time. It waits for each reply. */
#pragma once

#include "backends/linux/file_mediator/plan.h"

#include <limits.h>
#include <linux/seccomp.h>

enum guard_request_kind {
    /* These have no reply. */
    REQUEST_FORWARD,        /* `notif` is not about a file. The datagram ends before `path` */
    REQUEST_REFUSED,        /* a change or a read of `path` was. `text` says why, or is "" */
    REQUEST_FOREIGN_CALL,   /* the program `path` made a call of another architecture */
    REQUEST_NOT_REDIRECTED, /* the call `text` on `path` failed, since no shim made it again */
    REQUEST_USED, /* a struct path_use, in `mode`, `action` and `path`, with which the datagram ends */
    /* These have one. */
    REQUEST_USER_DATABASE, /* write the files that are redirected */
    REQUEST_LOCK,          /* the reply has the file of grant_lock.h, if there is a state directory */
    REQUEST_CHANGE_LOG,    /* the reply has the file to append base/format/change_log.h's records to */
    REQUEST_SAVE,          /* the content of `path`; `mode` is an enum save_method */
    REQUEST_COPY_UP, /* the directories of unmapped users and groups, at and beneath `path` in the stage */
    /* The reply has a sealed struct repository_rules. */
    REQUEST_REPOSITORY,   /* at `path` */
    REQUEST_REPOSITORIES, /* at `path` and above it */
    REQUEST_POINTED_AT,   /* as if the work tree `path` had the git directory `text` */
    REQUEST_LOCATE,       /* where `path`, which the file `text` is to name, leads on the host */
    REQUEST_NOTE_INDEX,   /* the git directory `path` is about to change */
    REQUEST_INDEXED_BLOB, /* the reply has a memfd */
    /* These come with the mount namespace. */
    REQUEST_VIEW_OPEN,
    REQUEST_VIEW_REPLACE, /* with an empty one of `mode`, which may be a symlink to `text` */
    REQUEST_VIEW_DROP,
};

#define GUARD_ACTIONS(X)                                                                                     \
    X(ON_READ, "read")                                                                                       \
    X(ON_EXEC, "exec")                                                                                       \
    X(ON_WRITE, "write") X(ON_CREATE, "create") X(ON_REMOVE, "remove") X(ON_RENAME, "rename")
enum guard_action { GUARD_ACTIONS(AS_ENUM) GUARD_ACTION_COUNT };

struct guard_request {
    uint32_t kind;
    uint32_t mode, is_mounted; /* of a view */
    uint32_t object;           /* to unshare */
    uint32_t exec;             /* the number of the aasm exec whose listener `notif` came from, or 0 */
    struct seccomp_notif notif;
    /* Of a refusal. The first `root_length` bytes of `path` are what the rule names. */
    uint32_t action, guard_kind, origin, root_length;
    char path[PATH_MAX], text[PATH_MAX];
};

struct guard_reply {
    int32_t errnum;
    uint32_t object; /* that has been saved */
    /* Of a view. */
    bool mounted, removed, host_has_it;
    uint64_t device, inode;
    char text[PATH_MAX]; /* a path, or what went wrong */
};

/* What the configuration of some repositories adds to the plan's rules. */
struct repository_rules {
    guard_rules rules;
    strings sources;     /* if one of these changes, ask again */
    const char *problem; /* why `rules` is incomplete, with the cure; or "" */
};

void code_repository_rules(struct codec *codec, struct repository_rules *found);
