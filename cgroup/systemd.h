/* Asks systemd, through aasm-systemd, which alone links its library. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

#define SYSTEMD_USER "user"
#define SYSTEMD_SYSTEM "system"
#define SYSTEMD_ASK_DELEGATED "delegated"
#define SYSTEMD_ASK_SCOPE "scope"

const char *systemd_helper_path(void);
/* Whether it is the init system here. */
bool systemd_is_running(void);
/* Whether this user's manager, or for root the system's, can be spoken to. */
bool systemd_has_manager(void);
/* False also if it cannot be asked. */
bool systemd_delegates(const char *unit, bool user_manager);

/* A scope ends with its last process, so this one stays in it until its counters have been read. */
struct scope_keeper {
    pid_t pid;
};

/* Puts `process` and the keeper in a new, delegated scope. systemd_release has to follow, whatever the
 * result. */
MUST_USE bool systemd_start_scope(pid_t process, struct scope_keeper *keeper, struct error *err);
void systemd_release(struct scope_keeper *keeper);
