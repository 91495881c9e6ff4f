/* How a container with no hooks tells its keeper, which has started ahead of it, which process it is. The
 * runtime passes it a socket. All else goes by the doorbell, as for any container. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

#define KNOCK_OPTION "--preserve-fds=1"
enum { KNOCK_FD = 3 };

/* Returns the keeper's end, and puts the container's at KNOCK_FD. Negative if that is taken. */
int knock_open(void);
/* Lets the next program that is started inherit the container's end. */
MUST_USE bool knock_pass_on(struct error *err);
/* Tells a keeper that still waits that no knock will come. */
void knock_withdraw(void);

/* In the keeper. The process that knocked, or 0 if none will. */
pid_t knock_await(int fd);
/* `problem` is NULL once the doorbell is open. */
void knock_answer(int fd, const struct error *problem);

/* In the container. It succeeds at once if there is no such socket. */
MUST_USE bool knock(struct error *err);
