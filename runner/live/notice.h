/* The file in which a tool reads its grants and recent refusals. Each run has a directory, STATE/notices/ID.
 */
#pragma once

#include "runner/run/state.h"

/* Once the spec is built: makes the directory, and names it in the spec. Only a tool form has one. */
void notice_prepare(struct run *run);
/* While the program is held. NULL if the run has no such directory. */
struct notice *notice_start(struct run *run, struct supervisor *supervisor);
/* `notice` may be NULL in both. */
void notice_add(struct notice *notice, const struct run_event *event);
void notice_stop(struct notice *notice);
void notice_remove(const struct run *run);
