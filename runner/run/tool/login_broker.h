/* Keeps the tokens of a tool's OAuth login where no job can read them. Tokens in the tool's own files are
 * taken over only by the first launch, and after the user's own command to store one: otherwise a job could
 * plant them. */
#pragma once

#include "policy/lower/login.h"
#include "policy/net/login_tokens.h"
#include "runner/run/state.h"
#include "runner/run/tool/places.h"

struct login_broker {
    enum login_command command;
    const char *obstacle;            /* why this run cannot broker the login; or NULL */
    const char *store;               /* NULL until it is prepared */
    struct login_tokens as_launched; /* in the tool's files */
    bool was_unbrokered;
};

/* For a tool that has `oauth`. Changes nothing on the host. */
struct login_broker *login_broker_plan(struct run *run);
/* After login_prepare, while launches take turns. */
MUST_USE bool login_broker_prepare(struct login_broker *broker, struct spec *run_spec,
                                   const struct plan *plan, const struct tool_places *places,
                                   struct error *err);
/* After login_settle, if the program ran. */
void login_broker_settle(const struct login_broker *broker, const struct tool_places *places,
                         const struct event_sink *sink);
