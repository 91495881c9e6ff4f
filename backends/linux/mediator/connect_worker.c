#include "backends/linux/mediator/connect_worker.h"

#include "backends/linux/mediator/pending_connect.h"
#include "backends/linux/mediator/proxy_outcome.h"
#include "base/fd.h"
#include "netns/addresses.h"
#include "netns/tcp_table.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

enum { MAX_WORKERS = 4096, STACK_BYTES = 256 << 10, BRIEF_MILLISECONDS = 10, RELAY_MILLISECONDS = 5000 };

/* A connect that the proxy decides. */
struct proxied {
    int answers;
    bool is_pending; /* the program's call returns before the proxy has answered */
    struct pending_connect pending;
};

static bool find_state(const struct tcp_entry *entry, void *argument) {
    struct tcp_entry *wanted = argument;
    if (entry->inode == wanted->inode) wanted->state = entry->state;
    return entry->inode != wanted->inode;
}

/* We keep no copy of a pending socket, or closing it would not cancel the connection. So its state comes from
 * the kernel's table, which leaves out a socket whose connection has failed. */
bool connect_worker_repeat_result(struct connect_workers *workers, ino_t inode, int *result) {
    struct tcp_entry entry = {.state = TCP_CLOSE, .inode = inode};
    size_t slot = inode % REMEMBERED_SOCKETS;
    *result = EISCONN;
    if (workers->connected[slot] == inode) return true;
    if (workers->pending[slot] != inode) return false;
    *result = EALREADY;
    if (!tcp_table_each(find_state, &entry) || entry.state == TCP_SYN_SENT) return true;
    workers->pending[slot] = 0;
    if (entry.state != TCP_CLOSE) workers->connected[slot] = inode;
    *result = entry.state == TCP_CLOSE ? ECONNREFUSED : 0;
    return true;
}

/* These return 0 or an errno. On loopback the outcome is known at once, unless a server's queue is full. */
static int dial(const struct connect_job *job, int timeout_milliseconds) {
    int failure = 0;
    if (connect(job->socket, &job->address.ip.any, job->address_size) == 0) return 0;
    if (errno != EINPROGRESS) return errno;
    if (poll(&(struct pollfd){job->socket, POLLOUT, 0}, 1, timeout_milliseconds) <= 0) return EINPROGRESS;
    return getsockopt(job->socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) < 0
               ? errno
               : failure;
}

/* Any process of the host can connect to the relay too, and is turned away. */
static int pass_to_proxy(const struct connect_job *job, int channel) {
    const struct relay *relay = job->relay;
    union socket_address address = {0};
    if (getsockname(job->socket, &address.any, &(socklen_t){sizeof address}) < 0) return errno;
    const struct endpoint ours = socket_endpoint_of(&address);
    while (poll(&(struct pollfd){relay->listener, POLLIN, 0}, 1, RELAY_MILLISECONDS) > 0) {
        SCOPED_FD end = accept4(relay->listener, &address.any, &(socklen_t){sizeof address},
                                SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (end < 0) return errno;
        const struct endpoint peer = socket_endpoint_of(&address);
        if (peer.port == ours.port && endpoint_same_host(&peer, &ours))
            return fd_send(channel, &job->dialled, sizeof job->dialled, end) ? 0 : ENETUNREACH;
    }
    return ETIMEDOUT;
}

static int dial_relay(const struct connect_job *job, int channel) {
    pthread_mutex_lock(&job->relay->lock);
    int failure = dial(job, RELAY_MILLISECONDS);
    if (failure == EINPROGRESS) failure = ETIMEDOUT;
    if (!failure) failure = pass_to_proxy(job, channel);
    pthread_mutex_unlock(&job->relay->lock);
    return failure;
}

static bool is_served_by(int socket, pid_t process) {
    struct ucred peer = {0};
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.pid == process;
}

static bool is_under_way(int outcome) {
    return outcome == EINPROGRESS || outcome == EINTR || outcome == RESTART_CALL;
}

/* The gateway's own ports have no server to wait for. */
static int dial_through_proxy(const struct connect_job *job, struct proxied *proxied) {
    if (socket_is_gateway(&job->dialled.address) &&
        (job->dialled.port == DNS_PORT || job->dialled.port == PROXY_PORT))
        return dial_relay(job, job->relay->fd_channel);
    proxied->answers = proxy_outcome_request(job->relay->fd_channel, &job->dialled);
    if (proxied->answers < 0) return errno;
    int outcome = proxy_outcome_await_as_caller(proxied->answers, &job->notif, job->socket);
    if (!is_under_way(outcome)) return outcome ? outcome : dial_relay(job, proxied->answers);
    proxied->is_pending =
        pending_connect_begin(&proxied->pending, job->socket, job->address.ip, job->address_size);
    return proxied->is_pending ? outcome : errno;
}

static void settle_pending(const struct connect_job *job, struct proxied *proxied) {
    if (proxy_outcome_await(proxied->answers, -1) == 0 && pending_connect_complete(&proxied->pending)) {
        bool sent = fd_send(proxied->answers, &job->dialled, sizeof job->dialled, proxied->pending.peer);
        if (!sent) socket_reset(fd_take(&proxied->pending.peer));
        return;
    }
    fd_drop(&proxied->answers);
    pending_connect_refuse(&proxied->pending);
}

static int connect_for_program(const struct connect_job *job, struct proxied *proxied) {
    const struct notif *notif = &job->notif;
    struct stat status;
    long flags = job->is_new ? notif_fdinfo_field(notif, notif_int(notif, 0), "flags:", 8) : 0;
    if (flags < 0 || (flags & O_NONBLOCK && fcntl(job->socket, F_SETFL, O_NONBLOCK) < 0)) return EBADF;
    int failure = job->relay ? dial_through_proxy(job, proxied) : dial(job, BRIEF_MILLISECONDS);
    if (failure && failure != EINPROGRESS && !proxied->is_pending) return failure;
    if (job->server && !is_served_by(job->socket, job->server)) return ECONNREFUSED;
    if (job->is_new && !notif_replace(notif, notif_int(notif, 0), job->socket, flags & O_CLOEXEC))
        return errno;
    _Atomic ino_t *table = failure ? job->workers->pending : job->workers->connected;
    if (fstat(job->socket, &status) == 0) table[status.st_ino % REMEMBERED_SOCKETS] = status.st_ino;
    return failure;
}

static int await_earlier_connect(const struct connect_job *job) {
    int result = EALREADY;
    while (result == EALREADY) {
        if (proxy_outcome_caller_is_interrupted(&job->notif)) return RESTART_CALL;
        poll(NULL, 0, SIGNAL_CHECK_MILLISECONDS);
        if (!connect_worker_repeat_result(job->workers, job->awaited, &result)) return ECONNREFUSED;
    }
    return result;
}

/* Our copy is closed before the answer, or the program could close its own and leave the connection open. */
static void answer(struct connect_job *job, int errnum) {
    fd_drop(&job->socket);
    fd_drop(&job->file);
    notif_answer(&job->notif, errnum);
}

static void *run(void *argument) {
    struct connect_job *job = argument;
    struct proxied proxied = {.answers = -1, .pending = PENDING_CONNECT_NONE};
    answer(job, job->awaited ? await_earlier_connect(job) : connect_for_program(job, &proxied));
    close(job->notif.listener);
    if (proxied.is_pending) settle_pending(job, &proxied);
    pending_connect_release(&proxied.pending);
    fd_drop(&proxied.answers);
    job->workers->running--;
    free(job);
    return NULL;
}

static bool start_thread(struct connect_job *job) {
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) != 0) return false;
    bool started = pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED) == 0 &&
                   pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                   pthread_create(&thread, &attributes, run, job) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

/* The worker gets its own descriptor of the seccomp listener, since it may outlive the run. */
void connect_worker_start(const struct connect_job *job) {
    struct connect_job *own = job->workers->running++ < MAX_WORKERS ? malloc(sizeof *own) : NULL,
                       failed = *job;
    SCOPED_FD listener = own ? fcntl(job->notif.listener, F_DUPFD_CLOEXEC, 0) : -1;
    if (listener >= 0) {
        *own = *job;
        own->notif.listener = listener;
    }
    if (listener >= 0 && start_thread(own)) {
        fd_take(&listener);
        return;
    }
    free(own);
    answer(&failed, ENOBUFS);
    job->workers->running--;
}
