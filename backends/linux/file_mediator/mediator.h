/* The file mediator, which runs in init and receives every notification of the built-in filter. It carries
 * out the calls that name a file, and forwards the others to the supervisor.
 *
 * Landlock gives the program no right to change a guarded directory, so a call that is let continue cannot
 * do so either, whatever its arguments are by then. One call is handled at a time, so the program cannot
 * change a name between a check and its use. */
#pragma once

#include "backends/linux/launch/plan.h"

#include <sys/stat.h>

struct inherited_file {
    dev_t device;
    ino_t inode;
    bool readable, writable;
};

/* A process has one. */
extern struct file_mediator {
    const struct launch_plan *plan;
    int listener;       /* -1 if there is none, or no process is left that could call */
    int channel;        /* to the supervisor */
    int launch_channel; /* which the supervisor or the watchdog shuts down to end the sandbox */
    int proc;           /* a procfs of the program's PID namespace */
    pid_t program;      /* its first process; 0 once that has ended */
    VEC(struct inherited_file) inherited;
    bool program_started;       /* until then, calls come from the launcher's own steps */
    struct mediated_exec *exec; /* whose call is being served; NULL for the run's own program */
    bool guest_is_up;           /* until then, calls come from its runtime's set-up */
    bool prepared;
} file_mediator;

MUST_USE bool inherited_file_of(int fd, struct inherited_file *out);
bool inherited_files_include(const struct inherited_file *files, size_t count, const struct stat *status,
                             bool reading, bool writing);
/* Notes one of the descriptors that the program inherits. */
MUST_USE bool file_mediator_inherit(int fd);
/* Makes a listener's calls quicker, where the kernel can. */
void file_mediator_tune(int listener);
/* After poll has reported `events` on the listener. */
void file_mediator_serve(short events);
void file_mediator_serve_exec(struct mediated_exec *exec, short events);
/* Finishes writes that the program has closed. Returns how long poll may wait before the next call. */
int file_mediator_flush(void);
/* Once the program has ended. */
void file_mediator_finish(void);
