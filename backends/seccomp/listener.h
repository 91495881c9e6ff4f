/* Answers the calls that the built-in filter refuses, and remembers why. Allowed calls never come here. */
#pragma once

#include "backends/evidence.h"

struct refused_call {
    int number;
    enum domain domain;
    const char *cause;
    unsigned long count;
};

struct listener {
    int fd;
    VEC(struct refused_call) refused; /* bounded by the filter: one entry for each call and cause */
};

void listener_answer(struct listener *listener);
void listener_evidence(const struct listener *listener, struct evidence *out);
