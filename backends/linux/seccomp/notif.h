/* A seccomp notification: a system call that waits for an answer. Nothing here allocates, and any thread
 * may use it. */
#pragma once

#include "base/macros.h"

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct notif {
    int listener;
    struct seccomp_notif request;
};

static inline pid_t notif_thread(const struct notif *notif) { return (pid_t)notif->request.pid; }
static inline int notif_int(const struct notif *notif, int index) {
    return (int)notif->request.data.args[index];
}

/* 0 is success. */
void notif_answer(const struct notif *notif, int errnum);
/* The kernel goes on with it, and reads its memory and descriptors afresh. So this is only for a call that is
 * safe whatever those hold by then. */
void notif_continue(const struct notif *notif);
/* Answers with a copy of `fd`. */
void notif_answer_with(const struct notif *notif, int fd, bool close_on_exec);
void notif_answer_value(const struct notif *notif, int value);
/* Gives the caller a copy of `fd`, and returns its number, or -1. With `answers`, that is the call's result.
 */
int notif_add_descriptor(const struct notif *notif, int fd, bool close_on_exec, bool answers);
/* While the call still waits, its caller's id has not gone to another process. */
bool notif_is_waiting(const struct notif *notif);
/* Replaces the caller's descriptor `number` with a copy of `fd`. */
MUST_USE bool notif_replace(const struct notif *notif, int number, int fd, bool close_on_exec);

/* These leave the cause in errno. */
MUST_USE bool notif_read(const struct notif *notif, __u64 address, void *out, size_t length);
/* The inode of the caller's socket, or 0. */
ino_t notif_socket(const struct notif *notif, int number);
/* A field of /proc/PID/fdinfo, or -1. */
long notif_fdinfo_field(const struct notif *notif, int number, const char *key, int base);
