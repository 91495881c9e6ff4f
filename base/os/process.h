/* A child process. It is signalled through a pidfd, so a reused id never gets the signal. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

/* Zeroed is no process, and so is one that has been reaped. */
struct process {
    pid_t pid;
    int pidfd; /* readable once it has exited; -1 on a kernel without pidfds, such as gVisor */
};

/* As pidfd_open(2) and pidfd_send_signal(2). */
int pidfd_of(pid_t pid);
bool pidfd_signal(int pidfd, int signal);
/* Whether the process has exited. Does not wait. */
bool pidfd_has_exited(int pidfd);

/* Moves a new child off our CPU, and then gives it its whole affinity mask back. In a virtual machine an idle
 * CPU can look busy to the scheduler, which then queues the child behind its parent. The child must neither
 * fork nor execute meanwhile. False only if it may have been left with another mask. */
MUST_USE bool process_move_to_another_cpu(pid_t child);

bool process_signal(const struct process *process, int signal);
/* Reaps it, and returns its wait status; 0 if there is no process. `usage` may be NULL. */
int process_wait(struct process *process, struct rusage *usage);
/* Sends SIGKILL, and then as process_wait. */
int process_kill(struct process *process);
/* For a child that was reaped by other means, or that is left to outlive us. */
void process_forget(struct process *process);
