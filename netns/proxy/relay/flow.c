#include "netns/proxy/relay/flow.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

/* There are few pipes because their buffers count against a limit that all the user's processes share. */
enum { PIPE_COUNT = 16, PIPE_BYTES = 512 << 10, COPY_BYTES = 16 << 10, STEPS_PER_WAKEUP = 16 };

static struct pipe {
    int ends[2];
    bool open, lent;
} pipes[PIPE_COUNT];

static char scratch[COPY_BYTES];

static struct pipe *borrow_pipe(void) {
    for (struct pipe *pipe = pipes; pipe < pipes + PIPE_COUNT; pipe++) {
        if (pipe->lent) continue;
        if (!pipe->open && pipe2(pipe->ends, O_NONBLOCK | O_CLOEXEC) < 0) return NULL;
        if (!pipe->open) fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_BYTES);
        pipe->open = pipe->lent = true;
        return pipe;
    }
    return NULL;
}

/* A pipe that still holds bytes is closed, so that they cannot reach another flow. */
static void return_pipe(struct flow *flow) {
    if (flow->piped) {
        close(flow->pipe->ends[0]);
        close(flow->pipe->ends[1]);
        flow->pipe->open = false;
    }
    flow->pipe->lent = false;
    flow->pipe = NULL;
    flow->piped = 0;
}

static size_t at_most(size_t length, uint64_t limit) { return length < limit ? length : (size_t)limit; }

static size_t sendable(const struct flow *flow, size_t length) {
    return at_most(length, flow->meter.limit - *flow->meter.sent);
}

static void spend(struct flow *flow, size_t length) {
    if (flow->credit != UNLIMITED) flow->credit -= length;
}

/* `flags` is 0, MSG_PEEK or MSG_TRUNC. */
static ssize_t receive(const struct side *side, size_t length, int flags) {
    return recv(side->fd, scratch, length, flags);
}

static ssize_t transmit(const struct side *side, const void *data, size_t length) {
    return send(side->fd, data, length, 0);
}

static enum flow_state after_write(struct flow *flow, ssize_t wrote) {
    if (wrote > 0) {
        *flow->meter.sent += (size_t)wrote;
        return FLOW_BUSY;
    }
    flow->to->writable = false;
    if (errno == EAGAIN) return FLOW_WAITING;
    flow->to->reset |= errno != EPIPE;
    return FLOW_SINK_FAILED;
}

static enum flow_state after_no_read(struct flow *flow, ssize_t got) {
    flow->from->readable = false;
    if (got == 0) return flow->from->reset ? FLOW_SOURCE_FAILED : FLOW_ENDED;
    return errno == EAGAIN ? FLOW_WAITING : FLOW_SOURCE_FAILED;
}

static enum flow_state send_pending(struct flow *flow) {
    size_t length = sendable(flow, flow->piped ? flow->piped : flow->queued.length);
    if (!length) return FLOW_OVER_LIMIT;
    ssize_t wrote = flow->piped
                        ? splice(flow->pipe->ends[0], NULL, flow->to->fd, NULL, length, SPLICE_F_NONBLOCK)
                        : transmit(flow->to, flow->queued.data, length);
    enum flow_state state = after_write(flow, wrote);
    if (wrote <= 0) return state;
    if (!flow->piped)
        buf_consume(&flow->queued, (size_t)wrote);
    else if (!(flow->piped -= (size_t)wrote))
        return_pipe(flow);
    return state;
}

/* Only what was sent is taken from the source, so a slow receiver costs no memory here. */
static enum flow_state copy(struct flow *flow) {
    ssize_t got = receive(flow->from, at_most(sizeof scratch, flow->credit), MSG_PEEK);
    if (got <= 0) return after_no_read(flow, got);
    size_t length = sendable(flow, (size_t)got);
    if (!length) return FLOW_OVER_LIMIT;
    ssize_t wrote = transmit(flow->to, scratch, length);
    enum flow_state state = after_write(flow, wrote);
    if (wrote <= 0) return state;
    spend(flow, (size_t)wrote);
    flow->bulk = wrote == sizeof scratch;
    return receive(flow->from, (size_t)wrote, MSG_TRUNC) == wrote ? state : FLOW_SOURCE_FAILED;
}

static enum flow_state take(struct flow *flow) {
    if (!flow->bulk || !(flow->pipe = borrow_pipe())) return copy(flow);
    ssize_t got = splice(flow->from->fd, NULL, flow->pipe->ends[1], NULL, at_most(PIPE_BYTES, flow->credit),
                         SPLICE_F_NONBLOCK);
    if (got > 0) {
        spend(flow, flow->piped = (size_t)got);
        flow->bulk = got >= COPY_BYTES;
        return FLOW_BUSY;
    }
    return_pipe(flow);
    /* splice never gets past a byte of TCP urgent data, so fall back to a copy. */
    return got < 0 && errno != EAGAIN ? FLOW_SOURCE_FAILED : copy(flow);
}

enum flow_state flow_pump(struct flow *flow) {
    enum flow_state state = FLOW_BUSY;
    for (int steps = 0; steps < STEPS_PER_WAKEUP && state == FLOW_BUSY; steps++) {
        bool pending = flow->piped || flow->queued.length;
        if (!pending && !flow->credit) return FLOW_SPENT;
        if (!flow->to->writable || (!pending && !flow->from->readable)) return FLOW_WAITING;
        state = pending ? send_pending(flow) : take(flow);
    }
    return state;
}

enum flow_state flow_read(struct flow *flow, struct buf *held) {
    if (!flow->from->readable) return FLOW_WAITING;
    ssize_t got = receive(flow->from, sizeof scratch, 0);
    if (got <= 0) return after_no_read(flow, got);
    return buf_add(held, scratch, (size_t)got) ? FLOW_SPENT : FLOW_REFUSED;
}

void flow_release(struct flow *flow) {
    if (flow->pipe) return_pipe(flow);
    buf_clear(&flow->queued);
}

bool side_has_unsent(const struct side *side) {
    enum { STATE_CLOSED = 7 }; /* TCP_CLOSE, whose header cannot be included beside this tcp_info */
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    return side->fd >= 0 && getsockopt(side->fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
           info.tcpi_state != STATE_CLOSED && info.tcpi_notsent_bytes;
}
