/* Answers the calls that the built-in filter refuses, and remembers why. Allowed calls come here only to be
 * mediated. */
#pragma once

#include "backends/evidence.h"

struct refused_call {
    int number;
    enum domain domain;
    const char *cause;
    unsigned long count;
};

struct seccomp_notif;

struct listener {
    int fd;
    /* Gets each call first, and returns whether it has seen to the answer. May be NULL. */
    bool (*mediate)(void *mediator, int listener, const struct seccomp_notif *request);
    void *mediator;
    VEC(struct refused_call) refused; /* bounded by the filter: one entry for each call and cause */
};

void listener_answer(struct listener *listener);
void listener_evidence(const struct listener *listener, struct evidence *out);
