/* What every isolation backend implements. No slot is optional. */
#pragma once

#include "backends/evidence.h"
#include "base/error.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

/* One backend's state for one run. */
struct execution;

/* A live launch tries its own slow steps for real, so it needs only the quick probe beforehand. */
enum probe { PROBE_QUICK, PROBE_THOROUGH };

enum start_result { START_RUNNING, START_SETUP_FAILED, START_NOT_EXECUTABLE, START_NOT_FOUND };

struct start {
    enum start_result result;
    int terminal; /* the master side of the tree's terminal, or -1 */
    struct error error;
};

enum tree_change { TREE_UNCHANGED, TREE_STOPPED, TREE_ENDED };

struct tree_event {
    enum tree_change change;
    int status; /* as from waitpid */
    bool timed_out;
};

enum tree_order {
    ORDER_SIGNAL_PROGRAM,
    ORDER_SIGNAL_GROUP,
    ORDER_RESUME_FOREGROUND, /* the program gets its terminal, and continues */
    ORDER_RESUME_BACKGROUND, /* it continues, and stops again when it reads its terminal */
};

/* How the tree's terminal starts out, if the spec gives it one. */
struct console {
    struct termios modes;
    struct winsize size;
    bool foreground; /* whether the program starts out owning the tree's terminal */
};

/* When a launch leaves the supervisor free for other work. */
enum moment {
    MOMENT_PLANNED,  /* the launcher has the plan */
    MOMENT_RELEASED, /* the program's process has passed the check, and is about to execute it */
    MOMENT_STARTED,
};

/* `run` may be NULL. */
struct chore {
    void (*run)(void *argument, enum moment moment);
    void *argument;
};

struct backend {
    const char *id;
    struct provenance provenance; /* as far as it is known before discovery */
    enum boundary boundary;

    /* Tries only what `spec` has a use for, or everything if that is NULL. */
    void (*discover)(enum probe probe, const struct spec *spec, struct capabilities *out);
    /* Takes back what cannot be had for this spec, and adds the limitations that it brings. It changes
     * nothing on the host. */
    void (*narrow)(const struct spec *spec, struct capabilities *capabilities);
    /* For a live run, may start set-up that no policy affects, so that it overlaps with reading the policy.
     */
    struct execution *(*begin)(bool live);
    /* Changes nothing on the host. */
    bool (*prepare)(struct execution *execution, const struct spec *spec,
                    const struct capabilities *capabilities, const struct plan *plan, struct error *err);
    /* Returns once the program has been executed, or nothing of the attempt is left. If the program starts,
     * `meanwhile` has had each moment in turn, with the evidence as it is at the start. */
    struct start (*spawn)(struct execution *execution, const struct console *console, struct chore meanwhile);
    /* Blocks until the tree changes or one of `others` is ready. After TREE_ENDED nothing of the program is
     * left, and `terminate` has to follow. */
    struct tree_event (*wait)(struct execution *execution, struct pollfd *others, size_t count);
    void (*order)(struct execution *execution, enum tree_order order, int signal);
    /* Ends whatever is left, at any stage. */
    void (*terminate)(struct execution *execution);
    /* While the tree runs, it leaves out what is only looked at afterwards. */
    void (*evidence)(struct execution *execution, struct evidence *out);
};

enum { MAX_WAIT_OTHERS = 4 };

/* In the order that automatic selection tries them; ends with NULL. */
extern const struct backend *const backends[];
/* The helper programs that backends execute. */
strings backend_programs(void);
