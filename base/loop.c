#include "base/loop.h"

#include "base/arena.h"

#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct event_base *base_of(struct loop *loop) { return (struct event_base *)loop; }

/* Our caller reports the failure, in its own words. */
static void discard_message(int severity, const char *message) { (void)severity, (void)message; }

static void exit_refused(int failure) {
    (void)failure;
    fprintf(stderr, "aasm: error: create an event loop: %s\n", strerror(errno));
    _exit(STATUS_REFUSED);
}

struct loop *loop_create(struct error *err) {
    event_set_log_callback(discard_message);
    event_set_fatal_callback(exit_refused);
    struct event_config *config = event_config_new();
    /* poll(2) takes any descriptor, and leaves no kernel state for a forked child to share. */
    if (!config || event_config_require_features(config, EV_FEATURE_FDS) < 0 ||
        event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NOLOCK) < 0)
        arena_exhausted();
    struct event_base *base = event_base_new_with_config(config);
    if (!base) error_set(err, errno, "create an event loop");
    event_config_free(config);
    return (struct loop *)base;
}

void loop_destroy(struct loop *loop) {
    if (loop) event_base_free(base_of(loop));
}

bool loop_run(struct loop *loop, const bool *done, struct error *err) {
    while (!*done) {
        int result = event_base_loop(base_of(loop), EVLOOP_ONCE);
        if (result < 0) return error_set(err, errno, "wait for events");
        if (result > 0 && !*done)
            return error_set(err, 0, "wait for events: nothing is left that could send one");
    }
    return true;
}

static void call_handler(evutil_socket_t fd, short what, void *argument) {
    ARENA_SCOPE;
    const struct loop_source *source = argument;
    (void)fd, (void)what;
    source->handler(source->owner);
}

static void add(struct loop *loop, struct loop_source *source, int fd, short what,
                const struct timeval *timeout) {
    source->event = event_new(base_of(loop), fd, what, call_handler, source);
    /* With poll(2), both fail only for want of memory. */
    if (!source->event || event_add(source->event, timeout) < 0) arena_exhausted();
}

static void replace(struct loop_source *source, loop_handler *handler, void *owner) {
    loop_cancel(source);
    *source = (struct loop_source){NULL, handler, owner};
}

void loop_when_readable(struct loop *loop, struct loop_source *source, int fd, loop_handler *handler,
                        void *owner) {
    replace(source, handler, owner);
    if (fd >= 0) add(loop, source, fd, EV_READ | EV_PERSIST, NULL);
}

void loop_when_writable(struct loop *loop, struct loop_source *source, int fd, loop_handler *handler,
                        void *owner) {
    replace(source, handler, owner);
    if (fd >= 0) add(loop, source, fd, EV_WRITE | EV_PERSIST, NULL);
}

void loop_after(struct loop *loop, struct loop_source *source, int milliseconds, loop_handler *handler,
                void *owner) {
    replace(source, handler, owner);
    add(loop, source, -1, 0, &(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000L});
}

void loop_cancel(struct loop_source *source) {
    if (source->event) event_free(source->event);
    source->event = NULL;
}
