/* The contract between the runner and an isolation backend. No slot is optional.
 *
 *   probe, narrow           what the backend can do, from which the runner negotiates a plan
 *   check                   in a dry run, instead of all that follows
 *   create, start           as in the OCI runtime specification
 *   signal, set_foreground  while the runner's loop runs, until the backend emits EVENT_EXITED
 *   read_trace, exec        the same
 *   kill, stop, destroy     after every create, whatever came of it
 */
#pragma once

#include "backends/event.h"
#include "base/loop.h"
#include "base/os/spawn.h"

#include <sys/ioctl.h>
#include <termios.h>

/* A live launch tries its own slow steps for real, so it needs only the quick probe beforehand. */
enum probe { PROBE_QUICK, PROBE_THOROUGH };

/* The program's descriptors. It gets no others. */
struct stdio {
    VEC(struct spawn_fd) fds;
    /* Bit N: descriptor N is replaced by a new pseudoterminal, which the members below set up. */
    unsigned terminal_fds;
    struct termios modes;
    struct winsize size;
    bool foreground; /* the program is its foreground process group */
};

/* The runner keeps this valid until `destroy`. */
struct sandbox_request {
    const struct spec *spec;
    const struct capabilities *capabilities;
    const struct plan *plan;
    struct services *services; /* the run's proxy, cgroup and watchdog */
    struct stdio stdio;
    struct loop *loop;
    struct event_sink sink;
};

/* Each backend embeds this in its own state. It owns the descriptors, which `create` sets. */
struct sandbox {
    const struct backend *backend;
    int exited;   /* readable once nothing of the sandbox runs, as a pidfd is */
    int control;  /* the one other descriptor that `signal` and `kill` use, or -1 */
    int terminal; /* the master side of the pseudoterminal, non-blocking; or -1 */
};

enum start_result { START_RUNNING, START_SETUP_FAILED, START_NOT_EXECUTABLE, START_NOT_FOUND };

enum signal_target { SIGNAL_PROGRAM, SIGNAL_PROCESS_GROUP, SIGNAL_ALL };

enum exec_event_kind {
    EXEC_STARTED, /* `terminal` is as in struct sandbox, and stays the backend's */
    EXEC_STOPPED, /* by `signal` */
    /* One of these comes last, at the latest during `stop`. */
    EXEC_FAILED, /* it did not start, with `result` and `error` */
    EXEC_EXITED, /* with `exit` */
    EXEC_SANDBOX_ENDED,
};

struct exec_event {
    enum exec_event_kind kind;
    int terminal, signal;
    enum start_result result;
    const struct error *error;
    struct exit_status exit;
};

typedef void exec_observer(void *owner, const struct exec_event *event);

/* One more program in a sandbox. It has the run's boundary, ceilings, working directory and environment. */
struct exec_request {
    strings argv;
    const char *term;   /* replaces TERM, unless it is "" */
    struct stdio stdio; /* 0 to 2, in order. The backend copies them; one that is the terminal is -1 */
    exec_observer *observer;
    void *owner;
};

/* It lasts until its last event. None of these blocks, and the first two are as a backend's, without
 * SIGNAL_ALL. */
struct exec {
    void (*signal)(struct exec *exec, int signal, enum signal_target target);
    void (*set_foreground)(struct exec *exec, bool foreground);
    /* Cancels the start, or else sends SIGHUP and SIGCONT to the program's process group. */
    void (*hang_up)(struct exec *exec);
};

struct backend {
    const char *id;
    struct provenance provenance; /* as far as it is known before the probe */
    enum boundary boundary;

    /* Tries only what `spec` has a use for, or everything if that is NULL. */
    void (*probe)(const struct backend *self, enum probe probe, const struct spec *spec,
                  struct capabilities *out);
    /* Withholds what cannot be had for this spec, and adds the limitations that it brings. */
    void (*narrow)(const struct backend *self, const struct spec *spec, struct capabilities *capabilities);
    /* Finds the faults that `create` would find in the request. Changes nothing on the host. */
    bool (*check)(const struct backend *self, const struct sandbox_request *request, struct error *err);

    /* Starts building the sandbox, with the program held before its first instruction. It may return
     * while the sandbox is still being built, so that the runner can work meanwhile. A slow one returns
     * early if a signal that asks us to end is pending. Sets `*out` even if it
     * fails. */
    bool (*create)(const struct backend *self, const struct sandbox_request *request, struct sandbox **out,
                   struct error *err);
    /* Returns once the program has been executed, with the sandbox's descriptors registered in the loop. */
    enum start_result (*start)(struct sandbox *sandbox, struct error *err);

    /* These three do not block. The watchdog calls `signal` and `kill` from a fork that has only `exited` and
     * `control` open. After SIGNAL_ALL, stopped processes continue, and EVENT_EXITED waits for the last
     * process. */
    void (*signal)(struct sandbox *sandbox, int signal, enum signal_target target);
    /* Gives the program its terminal, or takes it away, and continues its process group. */
    void (*set_foreground)(struct sandbox *sandbox, bool foreground);
    void (*kill)(struct sandbox *sandbox);

    /* What the shim has recorded past `cursor`, which it moves. */
    struct trace (*read_trace)(struct sandbox *sandbox, struct trace_cursor *cursor);

    /* After `kill`. Leaves the loop, waits until no code of the program's can run, and emits the last events.
     * `usage` gets what the program's processes used, as far as that is known. */
    void (*stop)(struct sandbox *sandbox, struct rusage *usage);
    /* Removes whatever is left. */
    void (*destroy)(struct sandbox *sandbox);

    /* Begins to start the program, and does not wait. Its events come from the loop. NULL if it refuses. */
    struct exec *(*exec)(struct sandbox *sandbox, const struct exec_request *request, struct error *err);
};

/* In the order that automatic selection tries them; ends with NULL. */
extern const struct backend *const backends[];
/* The helper programs that backends execute. */
strings backend_programs(void);
