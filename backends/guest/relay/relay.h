/* aasm-relay, the program of the aasm-ns sandbox that holds a guest. It starts the runtime, and passes
 * descriptors' bytes, signals and statuses between the supervisor and the guest's init. So all that a guest
 * sends is read inside the sandbox. */
#pragma once

#include "backends/guest/plans.h"
#include "backends/guest/ports.h"
#include "backends/linux/launch/protocol.h"

enum session_state { SESSION_FREE, SESSION_OPEN, SESSION_STARTING, SESSION_RUNNING, SESSION_EXITED };

struct relay_session {
    enum session_state state;
    uint32_t id, first_stream, stream_count;
    int channel;
    bool has_hung_up;
    int status; /* a stop or an end, which is reported once the output before it is out; or 0 */
    int write_error;
    bool has_ended;  /* the program has, though its output may still be under way */
    int last_signal; /* that asked it to end; or 0 */
    /* Once it has ended as it was asked to, output that nobody has read by `deadline` is dropped. */
    int64_t deadline; /* or 0 */
    size_t written_bytes;
    bool has_dropped;
    /* These two are 0 if it has no terminal. */
    uint32_t terminal;
    pid_t size_watcher;
};

/* A process has one. */
extern struct relay {
    struct guest_link link;
    struct ports ports;
    int channel;
    struct bytes setup;
    bool has_said_hello, is_ready;
    bool is_done; /* the first session, which is the run's own, has ended */
    uint32_t last_session;
    struct relay_session sessions[MAX_SESSIONS];
} relay;

/* frames.c */
void relay_init(int link, int channel);
void relay_send_clock(void);

/* sessions.c. The first takes `channel`. */
void sessions_add(int channel);
void session_on_message(struct relay_session *session);
/* False if the frame is out of place. */
bool sessions_on_frame(const struct frame *frame, struct bytes payload);
void sessions_note_write_error(uint32_t stream, int errnum);
void sessions_resize(void);
void sessions_finish(void);
/* Until sessions_finish is due again, and at most `longest`. */
int sessions_milliseconds(int longest);

/* runtime.c. `*log` gives what the runtime prints. */
MUST_USE bool runtime_start(const struct runtime_plan *plan, int *link, int *log, struct error *err);
/* Whether one of its processes has ended. */
bool runtime_has_ended(void);
/* False once there is no more to read for now. */
bool runtime_read_log(int log);
const char *runtime_last_words(void);
