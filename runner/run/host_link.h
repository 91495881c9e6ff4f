/* Another process, which holds a run's secrets and keeps its receipt. */
#pragma once

#include "policy/compose/compose.h"

struct backend;
struct stored;

/* Takes a run's records. All but the `last` stand only until the next. */
typedef MUST_USE bool record_monitor(const struct stored *run, const char *log, const char *receipt,
                                     bool last, struct error *err);

struct patron {
    const struct backend *backend;
    struct secrets secrets; /* with no values */
    record_monitor *keep;
    MUST_USE bool (*confirm)(struct error *err); /* waits until the last is stored */
};
