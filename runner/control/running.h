/* The runs that are going on. STATE/running has a socket ID.socket for each, and a file ID that says what it
 * is. The run holds a lock on that file. */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct running {
    const char *id, *project, *backend, *command;
    uint64_t started_ms;
    uint32_t pid; /* of the supervisor */
};
typedef VEC(struct running) running_list;

/* A run's own entry. */
struct registration {
    const char *id;
    int directory, file, listener; /* -1 if there is none */
};
#define REGISTRATION_NONE ((struct registration){NULL, -1, -1, -1})

MUST_USE bool running_register(const char *state, struct running *run, struct registration *out,
                               struct error *err);
void running_unregister(struct registration *registration);

/* Latest first. It removes the entries of runs that were killed. */
running_list running_list_all(const char *state);
/* The one whose id starts with `start`, or if that is NULL the project's only one. `err->errnum` is ESRCH if
 * the project has none. */
MUST_USE bool running_choose(const char *state, const char *project, const char *start, struct running *out,
                             struct error *err);
/* A connected socket, or -1 with the cause in errno. */
int running_connect(const char *state, const struct running *run);
/* As by Ctrl-Z. */
bool running_is_stopped(const struct running *run);
