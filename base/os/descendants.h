/* A process tree that has no PID namespace, as /proc shows it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef void process_visitor(pid_t pid, void *argument);

/* The children of its main thread, to which orphans go. False if they cannot be listed. */
bool descendants_each_child(pid_t parent, process_visitor *visit, void *argument);
/* Visits parents before their children, at any depth. A process that is born or orphaned meanwhile can be
 * missed. What `visit` allocates is freed on return. */
void descendants_each(pid_t root, process_visitor *visit, void *argument);
/* Signals each, parents first. An id that an unrelated process has reused meanwhile is left alone. */
void descendants_signal(pid_t root, int signal);
/* Whether a process or thread lies beneath `root`. */
bool descendants_include(pid_t root, pid_t pid);
/* For a subreaper: kills and reaps its children until none is left, and so all that is beneath it. `chosen`
 * picks among the children, or is NULL. */
void descendants_end(bool (*chosen)(pid_t pid, void *argument), void *argument);
