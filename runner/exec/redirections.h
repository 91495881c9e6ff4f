/* The descriptors that a client hands to a run for an exec. They are checked and saved as a launch's are. */
#pragma once

#include "backends/changes/history/recorder.h"
#include "runner/run/state.h"

struct redirections {
    int fds[3]; /* -1 for the terminal */
    struct inherited_change saved[3];
    struct process worker; /* copies files that are large */
};

#define REDIRECTIONS_NONE ((struct redirections){.fds = {-1, -1, -1}})

/* `delegated` gets those that are more than a stream. */
MUST_USE bool redirections_check(const struct redirections *redirections, const struct run *run,
                                 unsigned terminal_fds, strings *delegated, struct error *err);
/* Saves the files of the project that they can write, for undo. If the first starts `worker`, the second
 * follows once that has exited. */
MUST_USE bool redirections_start_saving(struct redirections *redirections, struct change_recorder *recorder,
                                        struct error *err);
MUST_USE bool redirections_finish_saving(struct redirections *redirections, struct change_recorder *recorder,
                                         struct error *err);
/* Once the program has ended. Later changes to those files are the host's. */
void redirections_note_end(const struct redirections *redirections, struct change_recorder *recorder);
void redirections_close(struct redirections *redirections);
