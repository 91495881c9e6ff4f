/* --events: a copy of the event log for a reader who may be slow, absent or gone. The log itself is the
 * queue, so nothing is dropped before the run ends, and nothing here blocks until then. */
#pragma once

#include "base/loop.h"
#include "policy/spec.h"

/* Zeroed is none, for which the functions after the first do nothing. */
struct event_stream {
    const char *path;
    int fd;      /* -1 until a FIFO has a reader */
    int fifo;    /* an O_PATH descriptor, to open that later; or -1 */
    int failure; /* an errno, after which nothing more is written */
    bool is_socket;
    const struct buffer *log;
    size_t sent;
    struct loop *loop;
    struct loop_source writable;
};

MUST_USE bool event_stream_open(struct event_stream *stream, const char *path, const struct file_spec *files,
                                struct error *err);
void event_stream_start(struct event_stream *stream, const struct buffer *log, struct loop *loop);
void event_stream_flush(struct event_stream *stream);
/* Waits a little for the reader, and closes the stream. Returns how many lines it missed. */
uint64_t event_stream_end(struct event_stream *stream);
/* Why it missed them. */
const char *event_stream_problem(const struct event_stream *stream);
