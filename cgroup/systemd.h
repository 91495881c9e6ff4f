/* Asks systemd, through aasm-systemd, which alone links its library. */
#pragma once

#include "base/error.h"
#include "base/os/process.h"

#define SYSTEMD_USER "user"
#define SYSTEMD_SYSTEM "system"
#define SYSTEMD_ASK_DELEGATED "delegated"
#define SYSTEMD_ASK_SCOPE "scope"

const char *systemd_helper_path(void);
/* Whether it is the init system here. */
bool systemd_is_running(void);
/* Whether this user's manager, or for root the system's, is available. */
bool systemd_has_manager(void);
/* False also if it cannot be asked. */
bool systemd_delegates(const char *unit, bool user_manager);

/* Puts `process` in a new, delegated scope. A scope ends with its last process, so `helper` stays in it until
 * the caller has read its counters. The caller kills it, whatever the result. */
MUST_USE bool systemd_start_scope(pid_t process, struct process *helper, struct error *err);
