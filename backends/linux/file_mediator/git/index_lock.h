/* When git cannot write a file in a checkout, it warns, writes the index, moves HEAD and exits 0. The next
 * commit then silently reverts that file. Git holds index.lock throughout, so after a refusal its holder may
 * change nothing more, and the command fails with the index and HEAD as they were. */
#pragma once

#include "backends/linux/file_mediator/call.h"

/* For each file that is created. */
void index_lock_note_creation(const struct call *call);
void index_lock_note_refusal(const struct call *call);
/* Before each call. Returns 0 or an errno. */
int index_lock_admit(const struct call *call);
