/* The directories of one tool's state on the host. */
#pragma once

#include "backends/common/job_dir.h"

struct tool_places {
    const struct spec *spec;
    const struct tool *tool;
    struct job_dir top;     /* holds the other two, and aasm's records; no job sees it */
    struct job_dir project; /* this project's state */
    struct job_dir login;   /* which every project shares */
};
