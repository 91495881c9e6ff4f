/* The one way to start a child process. */
#pragma once

#include "base/error.h"
#include "base/os/process.h"

/* Our descriptor `ours` is the child's `theirs`. A negative `ours` is passed over. */
struct spawn_fd {
    int ours, theirs;
};

enum spawn_flag {
    SPAWN_SETSID = 1 << 0,        /* a session of its own, where no terminal or group signal reaches it */
    SPAWN_PDEATHSIG = 1 << 1,     /* it gets SIGKILL when the calling thread exits */
    SPAWN_BLOCK_SIGNALS = 1 << 2, /* it starts with every signal blocked, instead of none */
    SPAWN_SERVICE = SPAWN_SETSID | SPAWN_PDEATHSIG,
};

struct spawn {
    /* Either a program, which gets an empty environment, */
    const char *path;
    const char *const *argv;
    /* or a function, which runs in a fork and returns the exit status. `name` becomes its comm. */
    int (*function)(void *argument);
    void *argument;
    const char *name;

    const struct spawn_fd *fds; /* every other descriptor is closed, 0 to 2 too */
    size_t fd_count;
    unsigned flags;
};

/* Returns once a program has been executed. On failure there is no child, and `*out` is zeroed. */
MUST_USE bool spawn(const struct spawn *request, struct process *out, struct error *err);
/* A program with SPAWN_SERVICE, `input` and `output` as descriptors 0 and 1, and our standard error. */
MUST_USE bool spawn_service(const char *path, const char *const *argv, int input, int output,
                            struct process *out, struct error *err);
