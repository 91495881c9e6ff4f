/* What a backend and the run's services tell the runner, as it happens. */
#pragma once

#include "backends/evidence.h"
#include "base/format/path_use.h"

/* How the program ended: by `signal` if that is not 0, and otherwise with `code`. */
struct exit_status {
    int code, signal;
};

enum event_kind {
    EVENT_STOPPED,           /* the program did, by `signal` */
    EVENT_EXITED,            /* the program did, with `exit`. Other processes of the sandbox may be left */
    EVENT_VERIFIED,          /* `note`: a control was seen from outside to be in place */
    EVENT_GUEST,             /* `guest`: what a second kernel says of itself, before the program starts */
    EVENT_SHORTFALL,         /* `note`: a control did not hold as planned */
    EVENT_DENIED,            /* `denial` */
    EVENT_USED,              /* `use`, under --learn */
    EVENT_HELD,              /* `held`, once the program has ended */
    EVENT_KEPT,              /* `kept`, once the program has ended */
    EVENT_WARNING,           /* `text`, for the user to read at the end */
    EVENT_EGRESS,            /* `egress`: a decision of the proxy's */
    EVENT_EGRESS_TOTALS,     /* `totals`, so far */
    EVENT_QUESTION,          /* `question`: a connection waits for services_answer */
    EVENT_PROXY_FAILED,      /* `text` says how */
    EVENT_CEILING_REACHED,   /* `ceiling` */
    EVENT_CEILING_SUSPECTED, /* `text` says what may have ended the run, though nothing shows it */
    EVENT_USAGE,             /* `counter` */
    EVENT_TRACE,             /* `trace`: all that the shim recorded */
};

struct run_event {
    enum event_kind kind;
    union {
        int signal;
        struct exit_status exit;
        struct note note;
        struct guest_facts guest;
        struct denial denial;
        struct path_use use;
        const struct held_summary *held;
        const struct kept_summary *kept;
        struct {
            size_t index; /* a repeated decision comes again under its index, with a higher count */
            const struct egress_event *decision;
        } egress;
        struct egress_totals totals;
        struct {
            uint32_t id;
            const struct endpoint *to;
        } question;
        const char *text;
        struct {
            enum control control;
            const char *how;
            bool ended_the_run;
        } ceiling;
        struct counter counter;
        const struct trace *trace;
    };
};

/* It copies what it keeps, so an event may point into memory that is about to be freed. */
struct event_sink {
    void (*receive)(void *owner, const struct run_event *event);
    void *owner;
};

static inline void event_ignore(void *owner, const struct run_event *event) { (void)owner, (void)event; }

static inline void event_emit(const struct event_sink *sink, struct run_event event) {
    sink->receive(sink->owner, &event);
}
