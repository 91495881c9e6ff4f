/* The external sandlock program: its path, its version, and its command line. */
#pragma once

#include "backends/capabilities.h"
#include "backends/linux/launch/plan.h"

/* Its real path, with the provenance filled in; or NULL, with `unavailable` set. `spec` may be NULL. */
const char *sandlock_find(const struct spec *spec, struct capabilities *out);

const char *sandlock_launcher_path(void);

struct sandlock_options {
    const char *program;
    strings destinations; /* ADDRESS:PORT, for TCP alone */
    bool shares_network;
    uint64_t max_processes; /* 0 is none */
};

/* Its whole command line, ended by NULL. That holds paths and addresses, and nothing of the program's own. */
strings sandlock_command(const struct sandlock_options *options, const struct launch_plan *plan);
