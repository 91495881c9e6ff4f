/* What a job can read, write and reach, on one screen. A dry run and a receipt both show it. */
#pragma once

#include "base/screen.h"
#include "runner/receipts/verify.h"
#include "runner/report/report.h"

enum { OVERVIEW_COLUMN = 13 };

struct overview {
    const char *project, *home; /* by which paths are shortened; either may be NULL */
    struct overview_control {
        enum { OVERVIEW_UNASKED, OVERVIEW_HOLDS, OVERVIEW_FALLS_SHORT } state;
        strings selectors; /* as in a requirement */
    } controls[CONTROL_COUNT];
    strings derived;       /* readable paths that aasm found, such as toolchains */
    strings stores;        /* credential stores that are readable */
    strings allowed_later; /* servers */
    strings variables, descriptors, unprotected;
    bool asks;
    strings shortfalls; /* these are never cut */
    strings changes, ignored;
    notes limitations;
};

/* `path` with ~ for the home directory. */
const char *overview_from_home(const struct overview *overview, const char *path);
/* Lists are cut until `screen` has room for `reserved` more rows, or cannot be cut further. */
void overview_add(struct screen *screen, const struct overview *overview, size_t reserved);

/* overview_of_plan.c and overview_of_receipt.c. `events` may be NULL. */
const char *overview_of_plan(struct screen screen, const struct report *report,
                             const struct host_env *host_env);
const char *overview_of_receipt(struct screen screen, const struct verification *verification,
                                struct json_object *events, const struct host_env *host_env);
