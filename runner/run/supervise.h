/* Stays outside the tree while it runs: relays its terminal, forwards signals, and follows job control. */
#pragma once

#include "backends/backend.h"

struct run_end {
    struct start start;
    int status;        /* as from waitpid, if the program started */
    bool unobserved;   /* the program has only just started, and nothing more is known */
    bool timed_out;    /* the wall-clock ceiling ended it */
    bool asked_to_end; /* a signal that means that was passed on */
    bool interrupted;  /* Ctrl-C was pressed */
    bool relayed;      /* the key went to the tree alone, and so the caller's other processes missed it */
};

/* `meanwhile` is for the backend's spawn. */
struct run_end supervise(const struct backend *backend, struct execution *execution,
                         const struct invocation *invocation, struct chore meanwhile);
/* The supervisor's own exit status. After Ctrl-C it may die of SIGINT instead, as shells expect. */
int supervise_exit_status(const struct run_end *end);
