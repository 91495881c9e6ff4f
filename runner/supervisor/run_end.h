/* How a run ended. */
#pragma once

#include "backends/backend.h"

struct start {
    enum start_result result;
    struct error error;
};

struct run_end {
    struct start start;
    struct exit_status exit;    /* if the program started */
    bool unobserved;            /* the program is about to start, and nothing more is known */
    bool timed_out;             /* the wall-clock ceiling or a lease ended it */
    const struct lease *lapsed; /* that lease, or NULL */
    bool asked_to_end;          /* SIGTERM, SIGINT, SIGHUP or SIGQUIT was forwarded */
    bool interrupted;           /* SIGINT came to our whole process group */
    bool interrupted_by_key; /* Ctrl-C went to the sandbox's terminal alone, so the caller's other processes
                                missed it */
};

static inline bool run_end_is_failure(const struct run_end *end) {
    return end->exit.code || end->exit.signal;
}
