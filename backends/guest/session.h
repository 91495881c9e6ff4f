/* The supervisor's end of one program in a guest. The relay may have been taken over, so what it says is
 * checked. */
#pragma once

#include "backends/guest/plans.h"
#include "backends/linux/launcher.h"

struct guest_session {
    struct exec base;
    bool is_in_use, has_started;
    int channel, terminal;
    int write_error; /* why some of its output was lost, or 0 */
    struct session_plan plan;
    exec_observer *observer;
    void *owner;
    struct loop_source messages;
};

/* Gives the relay the program's descriptors, and sets `terminal` if it is to have one. guest_session_close
 * has to follow. */
MUST_USE bool guest_session_open(struct guest_session *session, int relay, const struct stdio *stdio,
                                 struct error *err);
/* `program` has all but the descriptors and the terminal. */
MUST_USE bool guest_session_start(struct guest_session *session, const struct launch_plan *program,
                                  const struct stdio *stdio, struct error *err);
/* Handles one message; a loop_handler. After the last event the session is closed. */
void guest_session_on_message(void *owner);
/* Handles those that are left. */
void guest_session_close(struct guest_session *session);

/* The event for a message of the relay's. It points into `message`. */
struct exec_event guest_session_event_of(struct message *message, bool has_started);
