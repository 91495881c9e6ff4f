/* Reports which ceilings a run reached, and only if the kernel or our own deadline shows it. None of these
 * events counts as a decision, since the kernel returns its refusals only to the program. */
#pragma once

#include "backends/common/ceilings.h"

/* What is known once the sandbox has stopped. */
struct exit_info {
    struct exit_status exit;
    enum limit_hit limit_hit;
    struct group_usage usage;
    struct rusage waited;
};

void ceilings_report(const struct ceilings *ceilings, const struct exit_info *after,
                     const struct event_sink *sink);
