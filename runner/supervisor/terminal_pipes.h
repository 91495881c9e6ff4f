/* Relays what the program writes to pipes, so that it can be held back while a question shows. The reader of
 * a pipe may print to the same terminal, with no filter. */
#pragma once

#include "backends/backend.h"

struct relayed_pipe {
    int from, to;
    int programs_end, original; /* until the start */
    bool is_socket;
    struct loop_source source;
    struct terminal_pipes *all;
};

/* Zeroed is none. */
struct terminal_pipes {
    VEC(struct relayed_pipe) relayed;
    struct loop *loop;
    bool is_held;
};

/* Puts a pipe of ours in the place of each that `stdio` has for output. */
MUST_USE bool terminal_pipes_insert(struct terminal_pipes *pipes, struct stdio *stdio, struct error *err);
/* Once the program has started. */
void terminal_pipes_start(struct terminal_pipes *pipes, struct loop *loop);
void terminal_pipes_hold(struct terminal_pipes *pipes, bool is_held);
/* Whether their readers have taken all that was relayed. */
bool terminal_pipes_are_read(const struct terminal_pipes *pipes);
/* Once the sandbox has stopped. False if a reader took nothing for `seconds`. Not for a handler. */
bool terminal_pipes_drain(struct terminal_pipes *pipes, int seconds);
void terminal_pipes_close(struct terminal_pipes *pipes);
