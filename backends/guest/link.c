#include "backends/guest/link.h"

#include "base/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { MAX_QUEUE_BYTES = 64 << 20, READ_BYTES = 128 << 10, MAX_PIPE_BYTES = 1 << 20 };
enum { DIRECTIONS = STREAM_READS | STREAM_WRITES };

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static size_t queued(const struct queue *queue) { return queue->end - queue->start; }

static void enqueue(struct guest_link *link, struct queue *queue, const void *data, size_t length) {
    size_t needed = queued(queue) + length;
    if (needed > MAX_QUEUE_BYTES) link->failure = "it does not read what it is sent";
    if (link->failure || !length) return;
    if (queue->start && queue->end + length > queue->capacity) {
        memmove(queue->data, queue->data + queue->start, queued(queue));
        *queue = (struct queue){queue->data, 0, queued(queue), queue->capacity};
    }
    if (needed > queue->capacity) {
        char *larger = realloc(queue->data, queue->capacity = 2 * needed);
        if (!larger) arena_exhausted();
        queue->data = larger;
    }
    memcpy(queue->data + queue->end, data, length);
    queue->end += length;
}

void link_send(struct guest_link *link, struct frame frame, struct bytes payload) {
    frame.length = (uint32_t)payload.length;
    enqueue(link, &link->output, &frame, sizeof frame);
    enqueue(link, &link->output, payload.data, payload.length);
}

static void tell(struct guest_link *link, enum frame_kind kind, const struct stream *stream, size_t value) {
    link_send(link, (struct frame){kind, stream->id, .value = (int32_t)value}, (struct bytes){0});
}

struct stream *link_stream(struct guest_link *link, uint32_t id) {
    for (struct stream *stream = link->streams; stream < link->streams + link->stream_count; stream++)
        if (stream->flags && stream->id == id) return stream;
    return NULL;
}

/* The descriptor's flags are left alone, since it may be shared with the user's shell. */
bool link_open_stream(struct guest_link *link, uint32_t id, int fd, uint32_t flags) {
    SCOPED_FD ours = fd;
    struct stat status;
    struct stream *stream = link->streams;
    while (stream < link->streams + link->stream_count && stream->flags) stream++;
    if (stream == link->streams + MAX_STREAMS || !(flags & DIRECTIONS) || link_stream(link, id) ||
        fstat(fd, &status) < 0)
        return false;
    link->stream_count += stream == link->streams + link->stream_count;
    bool may_block = S_ISFIFO(status.st_mode) && !(fcntl(fd, F_GETFL) & O_NONBLOCK);
    *stream = (struct stream){
        id, flags, fd_take(&ours), S_ISSOCK(status.st_mode), may_block, .credit = WINDOW_BYTES};
    return true;
}

static void stop(struct stream *stream, uint32_t directions) {
    stream->flags &= ~directions;
    if (directions & STREAM_WRITES) {
        free(stream->pending);
        stream->pending = NULL;
        stream->pending_bytes = 0;
    }
    if (stream->flags & DIRECTIONS) return;
    fd_drop(&stream->fd);
    stream->flags = 0;
}

void link_end_stream(struct guest_link *link, struct stream *stream) {
    if (!(stream->flags & STREAM_READS)) return;
    tell(link, FRAME_END, stream, 0);
    /* The peer closes both directions, and so sends no end of its own. */
    stream->peer_has_ended |= !(stream->flags & STREAM_HALF_CLOSES);
    stop(stream, stream->peer_has_ended && !stream->pending_bytes ? DIRECTIONS : STREAM_READS);
}

void link_refuse_stream(struct guest_link *link, struct stream *stream) {
    tell(link, FRAME_CLOSED, stream, 0);
    stop(stream, STREAM_WRITES);
}

static bool is_ready(int fd, short event) { return poll(&(struct pollfd){fd, event, 0}, 1, 0) > 0; }

static void read_stream(struct guest_link *link, struct stream *stream) {
    char data[MAX_DATA_BYTES];
    size_t room = least(stream->credit, sizeof data);
    ssize_t got =
        stream->is_socket ? recv(stream->fd, data, room, MSG_DONTWAIT) : read(stream->fd, data, room);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (got <= 0) {
        link_end_stream(link, stream);
        return;
    }
    stream->credit -= (size_t)got;
    stream->due_reads -= least(stream->due_reads, (size_t)got);
    link_send(link, (struct frame){FRAME_DATA, .id = stream->id}, (struct bytes){data, (size_t)got});
}

/* As write. A pipe that poll finds writable takes PIPE_BUF bytes. */
static ssize_t write_some(const struct stream *stream) {
    size_t done = 0, length = stream->pending_bytes;
    if (stream->is_socket) return send(stream->fd, stream->pending, length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (!stream->may_block) return write(stream->fd, stream->pending, length);
    while (done < length && is_ready(stream->fd, POLLOUT)) {
        ssize_t wrote = write(stream->fd, stream->pending + done, least(length - done, PIPE_BUF));
        if (wrote < 0) return done ? (ssize_t)done : -1;
        done += (size_t)wrote;
    }
    return (ssize_t)done;
}

static void write_stream(struct guest_link *link, struct stream *stream) {
    ssize_t wrote = stream->pending_bytes ? write_some(stream) : 0;
    if (wrote < 0 && errno != EAGAIN && errno != EINTR) {
        if (link->on_write_error) link->on_write_error(stream->id, errno);
        link_refuse_stream(link, stream);
        return;
    }
    if (wrote > 0) {
        memmove(stream->pending, stream->pending + wrote, stream->pending_bytes -= (size_t)wrote);
        stream->due_writes -= least(stream->due_writes, (size_t)wrote);
        stream->written_bytes += (size_t)wrote;
        tell(link, FRAME_CREDIT, stream, (size_t)wrote);
    }
    if (stream->pending_bytes || !stream->peer_has_ended) return;
    if (stream->flags & STREAM_HALF_CLOSES) shutdown(stream->fd, SHUT_WR);
    stop(stream, stream->flags & STREAM_HALF_CLOSES ? STREAM_WRITES : DIRECTIONS);
}

void link_mark(struct guest_link *link, uint32_t first, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct stream *stream = link_stream(link, first + (uint32_t)i);
        if (!stream) continue;
        stream->due_reads = MAX_PIPE_BYTES;
        stream->due_writes = stream->pending_bytes;
    }
}

bool link_is_drained(struct guest_link *link, uint32_t first, size_t count, uint32_t direction) {
    for (size_t i = 0; i < count; i++) {
        const struct stream *stream = link_stream(link, first + (uint32_t)i);
        if (!stream || !(stream->flags & direction)) continue;
        if (direction == STREAM_WRITES ? stream->due_writes
                                       : stream->due_reads && is_ready(stream->fd, POLLIN))
            return false;
    }
    return true;
}

static bool take_data(struct stream *stream, struct bytes payload) {
    if (!(stream->flags & STREAM_WRITES) || stream->peer_has_ended) return true;
    if (payload.length > WINDOW_BYTES - stream->pending_bytes) return false;
    if (!stream->pending && !(stream->pending = malloc(WINDOW_BYTES))) arena_exhausted();
    memcpy(stream->pending + stream->pending_bytes, payload.data, payload.length);
    stream->pending_bytes += payload.length;
    return true;
}

/* A frame may have crossed its stream's closing. */
static bool handle(struct guest_link *link, const struct frame *frame, struct bytes payload) {
    if (frame->kind > FRAME_CREDIT) return link->on_frame(frame, payload);
    struct stream *stream = link_stream(link, frame->id);
    if (!stream) return true;
    if (frame->kind == FRAME_DATA) return take_data(stream, payload);
    if (frame->kind == FRAME_CLOSED) stop(stream, STREAM_READS);
    if (frame->kind == FRAME_END && stream->flags & STREAM_WRITES) {
        stream->peer_has_ended = true;
        write_stream(link, stream);
    }
    if (frame->kind != FRAME_CREDIT) return true;
    if (frame->value < 0 || (size_t)frame->value > WINDOW_BYTES - stream->credit) return false;
    stream->credit += (size_t)frame->value;
    return true;
}

void link_receive(struct guest_link *link, struct bytes data) {
    struct queue *input = &link->input;
    struct frame frame;
    enqueue(link, input, data.data, data.length);
    while (!link->failure && queued(input) >= sizeof frame) {
        ARENA_SCOPE;
        memcpy(&frame, input->data + input->start, sizeof frame);
        if (frame.length > link->max_payload) link->failure = "it sent a frame that is too long";
        if (link->failure || queued(input) - sizeof frame < frame.length) return;
        const struct bytes payload = {input->data + input->start + sizeof frame, frame.length};
        input->start += sizeof frame + frame.length;
        if (!handle(link, &frame, payload)) link->failure = "it sent a frame that is out of place";
    }
}

static void read_link(struct guest_link *link) {
    static char data[READ_BYTES];
    ssize_t got = read(link->fd, data, sizeof data);
    if (got > 0) link_receive(link, (struct bytes){data, (size_t)got});
    if (!got || (got < 0 && errno != EAGAIN && errno != EINTR)) link->failure = "it has ended";
}

/* A failure shows when the link is read. */
static void write_link(struct guest_link *link) {
    struct queue *output = &link->output;
    ssize_t wrote = 0;
    while (queued(output) && (wrote = write(link->fd, output->data + output->start, queued(output))) > 0)
        output->start += (size_t)wrote;
}

static struct pollfd source_of(const struct guest_link *link, const struct stream *stream) {
    bool reads = stream->flags & STREAM_READS && stream->credit && queued(&link->output) < WINDOW_BYTES;
    short events = (short)((reads ? POLLIN : 0) | (stream->pending_bytes ? POLLOUT : 0));
    return (struct pollfd){events ? stream->fd : -1, events, 0};
}

void link_poll(struct guest_link *link, struct pollfd *others, size_t count, int milliseconds) {
    ARENA_SCOPE;
    const size_t streams = link->stream_count;
    struct pollfd *sources = arena_alloc(streams + 1 + count, sizeof *sources), *own = sources + streams;
    write_link(link);
    for (size_t i = 0; i < streams; i++) sources[i] = source_of(link, &link->streams[i]);
    *own = (struct pollfd){link->fd, (short)(POLLIN | (queued(&link->output) ? POLLOUT : 0)), 0};
    memcpy(own + 1, others, count * sizeof *others);
    if (poll(sources, streams + 1 + count, milliseconds) < 0 && errno != EINTR) link->failure = "poll failed";
    memcpy(others, own + 1, count * sizeof *others);
    for (size_t i = 0; i < streams; i++) {
        if (sources[i].events & POLLOUT && sources[i].revents & ~POLLIN)
            write_stream(link, &link->streams[i]);
        if (sources[i].events & POLLIN && sources[i].revents & ~POLLOUT &&
            link->streams[i].flags & STREAM_READS)
            read_stream(link, &link->streams[i]);
    }
    if (own->revents & ~POLLOUT) read_link(link);
}

void link_close(struct guest_link *link) {
    for (struct stream *stream = link->streams; stream < link->streams + link->stream_count; stream++)
        if (stream->flags) stop(stream, DIRECTIONS);
    free(link->input.data);
    free(link->output.data);
    link->input = link->output = (struct queue){0};
}
