/* aasm-guest, the first process of a guest. It sets the guest up, and runs each session's program for the
 * relay. No grant depends on it. */
#pragma once

#include "backends/guest/plans.h"
#include "backends/guest/ports.h"

#include <sys/resource.h>
#include <time.h>

/* What the guest shows for each group that the sandbox does not map. The program is in it, since only the
 * host can tell whether it is in the real one. */
enum { UNMAPPED_GROUP = 65534 };
/* The default of fs.nr_open. */
enum { MOST_OPEN_FILES = 1 << 20 };

extern bool is_machine; /* and not gVisor */

/* machine.c, for a virtual machine. The first loads the modules, and opens the link. */
MUST_USE bool machine_boot(int *link, struct error *err);
MUST_USE bool machine_set_up(const struct guest_setup *setup, struct error *err);
void machine_set_clock(struct timespec hosts);
/* network.c */
MUST_USE bool machine_set_up_network(struct error *err);

/* sessions.c */
void sessions_start(struct guest_link *link, const struct frame *frame, struct bytes encoded);
void sessions_on_frame(struct guest_link *link, const struct frame *frame, struct bytes payload);
/* Fills in MAX_SESSIONS sources. sessions_serve takes them after the poll. */
void sessions_watch(struct pollfd *sources);
void sessions_serve(struct guest_link *link, const struct pollfd *sources);

/* leader.c, in a fork. `ends` has the program's end of each stream. */
_Noreturn void lead(const struct session_plan *plan, const int *ends, int channel);
