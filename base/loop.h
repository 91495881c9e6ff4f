/* An event loop, on libevent. A handler must not block. It runs in an arena of its own, which is freed when
 * it returns. */
#pragma once

#include "base/error.h"

struct loop;

typedef void loop_handler(void *owner);

/* One descriptor or timer. Zeroed is inactive. It must stay at its address while it is active. */
struct loop_source {
    struct event *event;
    loop_handler *handler;
    void *owner;
};

/* NULL on failure. */
struct loop *loop_create(struct error *err);
/* Every source has to be cancelled first. `loop` may be NULL. */
void loop_destroy(struct loop *loop);
/* Runs handlers until one of them sets `*done`. */
MUST_USE bool loop_run(struct loop *loop, const bool *done, struct error *err);

/* Each replaces what `source` was waiting for. The handler is called whenever `fd` is ready, has failed or
 * has hung up. A negative `fd` only cancels. */
void loop_when_readable(struct loop *loop, struct loop_source *source, int fd, loop_handler *handler,
                        void *owner);
void loop_when_writable(struct loop *loop, struct loop_source *source, int fd, loop_handler *handler,
                        void *owner);
/* The handler is called once. */
void loop_after(struct loop *loop, struct loop_source *source, int milliseconds, loop_handler *handler,
                void *owner);
/* A handler may cancel any source, its own too. */
void loop_cancel(struct loop_source *source);
