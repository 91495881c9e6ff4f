/* The one byte stream between the relay and the guest's init. It carries frames, and in those any number of
 * streams, each of which joins a descriptor of the relay's to one of the guest's. A sender needs credit, so a
 * stream that stalls holds up no other. docs/internals/protocols.md lists the frames. */
#pragma once

#include "base/format/codec.h"

#include <poll.h>

enum { MAX_STREAMS = 2048, MAX_DATA_BYTES = 32 << 10, WINDOW_BYTES = 256 << 10 };

/* Set in the id of a stream that the guest opened. */
#define GUESTS_STREAM (1U << 31)

enum frame_kind {
    /* `id` is a stream. */
    FRAME_DATA,
    FRAME_END,     /* no more data will come */
    FRAME_CLOSED,  /* no more is wanted */
    FRAME_CREDIT,  /* for `value` more bytes */
    FRAME_CONNECT, /* opens it, to the port `value` of the receiver's loopback */
    /* From the guest. */
    FRAME_HELLO,
    FRAME_READY, /* with its kernel's release and architecture, separated by a space */
    /* To the guest. */
    FRAME_SETUP,  /* with a struct guest_setup */
    FRAME_CLOCK,  /* with a struct timespec */
    FRAME_LISTEN, /* on the port `value` of its loopback */
    /* `id` is a session. */
    FRAME_START,   /* to the guest, with a struct session_plan. Its streams have the ids from `value` on */
    FRAME_RESIZE,  /* to the guest, with a struct winsize */
    FRAME_HANG_UP, /* to the guest */
    FRAME_MESSAGE, /* `detail` is an enum message_kind. A failure has its errno in `value`, and its text */
    FRAME_ENDED,   /* from the guest. `value` is the program's status, and some of its output is still to come
                    */
};

struct frame {
    uint32_t kind, id, detail;
    int32_t value;
    uint32_t length; /* of the payload, which follows */
};

enum stream_flag {
    STREAM_READS = 1 << 0, /* what is read from its descriptor goes to the peer */
    STREAM_WRITES = 1 << 1,
    STREAM_HALF_CLOSES = 1 << 2, /* without it, the peer's end closes both directions */
};

struct stream {
    uint32_t id, flags; /* a free place has no flags */
    int fd;
    bool is_socket, may_block, peer_has_ended;
    size_t credit;
    char *pending; /* to be written */
    size_t pending_bytes, written_bytes;
    size_t due_reads, due_writes; /* see link_mark */
};

struct guest_link {
    int fd; /* non-blocking */
    size_t max_payload;
    /* For the frames that are not a stream's. False if the frame is out of place, which fails the link. */
    bool (*on_frame)(const struct frame *frame, struct bytes payload);
    void (*on_write_error)(uint32_t stream, int errnum); /* or NULL */
    const char *failure;                                 /* after which nothing more is received */

    struct queue {
        char *data;
        size_t start, end, capacity;
    } input, output;
    struct stream streams[MAX_STREAMS];
    size_t stream_count; /* places that have ever been used */
};

void link_send(struct guest_link *link, struct frame frame, struct bytes payload);
/* Takes `fd`. False if the id is in use, or there is no room. */
bool link_open_stream(struct guest_link *link, uint32_t id, int fd, uint32_t flags);
/* NULL if it has been closed. */
struct stream *link_stream(struct guest_link *link, uint32_t id);
/* Stops reading its descriptor. */
void link_end_stream(struct guest_link *link, struct stream *stream);

/* Stops writing its descriptor, and discards what waits. */
void link_refuse_stream(struct guest_link *link, struct stream *stream);

/* For a program that has ended, whose streams are the `count` from `first`. Its other processes may go on
 * writing, so the first notes how much can be the program's. `direction` is STREAM_READS or STREAM_WRITES. */
void link_mark(struct guest_link *link, uint32_t first, size_t count);
bool link_is_drained(struct guest_link *link, uint32_t first, size_t count, uint32_t direction);

/* Handles bytes that have come from the peer. */
void link_receive(struct guest_link *link, struct bytes data);
/* Waits as poll does, for the link and for `others`, and serves the link. */
void link_poll(struct guest_link *link, struct pollfd *others, size_t count, int milliseconds);
/* Closes every stream, and frees the memory. */
void link_close(struct guest_link *link);
