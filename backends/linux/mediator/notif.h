/* A system call of the tree's that waits for the supervisor. Nothing here allocates, and any thread may use
 * it. */
#pragma once

#include "base/macros.h"

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct call {
    int listener;
    struct seccomp_notif request;
};

static inline pid_t call_thread(const struct call *call) { return (pid_t)call->request.pid; }
static inline int call_int(const struct call *call, int index) { return (int)call->request.data.args[index]; }

/* 0 is success. */
void call_answer(const struct call *call, int errnum);
/* The kernel goes on with it, and reads its memory and descriptors afresh. So this is only for a call that is
 * safe whatever those hold by then. */
void call_continue(const struct call *call);
/* Answers with a copy of `fd`. */
void call_answer_with(const struct call *call, int fd, bool close_on_exec);
/* Puts a copy of `fd` in the place of the caller's `number`. */
MUST_USE bool call_replace(const struct call *call, int number, int fd, bool close_on_exec);

/* These leave the cause in errno. */
MUST_USE bool call_read(const struct call *call, __u64 address, void *out, size_t length);
/* The inode of the caller's socket, or 0. */
ino_t call_socket(const struct call *call, int number);
/* A field of /proc/PID/fdinfo, or -1. */
long call_descriptor_figure(const struct call *call, int number, const char *key, int base);
