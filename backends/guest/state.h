/* The supervisor's state of one guest. */
#pragma once

#include "backends/guest/runtime.h"
#include "backends/guest/session.h"
#include "backends/ns/sandbox.h"

struct guest {
    struct sandbox base;
    const struct guest_runtime *runtime;
    const struct sandbox_request *request;
    struct sandbox_request outer_request; /* for the sandbox, whose program is the relay */
    struct ns_sandbox *outer;
    struct launch_plan program;
    struct runtime_plan runtime_plan;
    int relay; /* its channel */
    bool is_up;

    struct guest_session sessions[MAX_SESSIONS]; /* the first is the run's own program */
    struct exec_event last;                      /* of that one */
    struct error failure;
};

static inline struct linux_sandbox *outer_of(const struct guest *guest) {
    return &guest->outer->linux_sandbox;
}

/* boot.c */
/* Plans the sandbox, the runtime and the program. Looks at the host, and may fill the runtime's cache. */
MUST_USE bool guest_plan(struct guest *guest, struct error *err);
/* After the sandbox's launcher has been spawned: builds the sandbox, and starts the runtime. */
MUST_USE bool guest_boot(struct guest *guest, struct error *err);
/* Waits until `is_up`. With `yields`, it also returns once a signal that asks us to end is pending. */
MUST_USE bool guest_await_boot(struct guest *guest, bool yields, struct error *err);
/* Why the relay has ended, if it has said so; or NULL. */
const char *guest_last_words(const struct guest *guest);
