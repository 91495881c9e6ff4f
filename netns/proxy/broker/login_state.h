/* The proxy's view of the login, which all runs of a tool share. These allocate from the current arena. */
#pragma once

#include "policy/net/login_tokens.h"

/* The proxy does nothing else while it waits for another run, or for its supervisor. */
enum { LOGIN_WAIT_SECONDS = 10 };

/* Before confinement. `supervisor` is the socket to it. */
MUST_USE bool login_state_open(const struct login_spec *spec, int supervisor, struct error *err);
/* As they are now, and masked from now on. False if the store cannot be read. */
MUST_USE bool login_state_get(struct login_tokens *out);
/* Whether there has been a login at any time in this run. */
bool login_state_has_existed(void);

/* A refresh token may work only once, so runs take turns. False if the turn did not come. */
MUST_USE bool login_state_lock(void);
void login_state_unlock(void);
/* With the lock. Returns once the supervisor has them on the disk. If it fails, this run still has them. */
MUST_USE bool login_state_set(const struct login_tokens *tokens);
