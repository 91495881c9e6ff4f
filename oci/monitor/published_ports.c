#include "oci/monitor/published_ports.h"

#include "base/fd.h"

#include <linux/filter.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum { LOOPBACK_INDEX = 1, MAX_PORTS = 256, MAX_STEPS = 2 * MAX_PORTS + 5 };

struct filter {
    struct sock_filter steps[MAX_STEPS];
    unsigned short count;
};

static void load(struct filter *filter, uint16_t size, uint32_t offset) {
    filter->steps[filter->count++] = (struct sock_filter)BPF_STMT(BPF_LD | size | BPF_ABS, offset);
}

static void keep_if_equal(struct filter *filter, uint32_t value) {
    filter->steps[filter->count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1);
    filter->steps[filter->count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, UINT32_MAX);
}

/* The program can still bind the socket to any port. On one that is not published, it then serves only
 * loopback. Accepted sockets inherit the filter. */
static void build_filter(const struct network_spec *network, struct filter *out) {
    load(out, BPF_H, offsetof(struct tcphdr, th_dport));
    EACH (port, &network->published) keep_if_equal(out, port->inside);
    load(out, BPF_W, (uint32_t)(SKF_AD_OFF + SKF_AD_IFINDEX));
    keep_if_equal(out, LOOPBACK_INDEX);
    out->steps[out->count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
}

/* The length of SO_GET_FILTER is in instructions. */
static bool has_filter(int socket, const struct filter *filter) {
    struct sock_filter found[MAX_STEPS];
    socklen_t count = MAX_STEPS;
    return getsockopt(socket, SOL_SOCKET, SO_GET_FILTER, found, &count) == 0 && count == filter->count &&
           memcmp(found, filter->steps, count * sizeof *found) == 0;
}

/* Returns 0 or an errno. The program has the socket too, and could change the filter until it is locked. */
static int open_to_network(const struct network_spec *network, int socket) {
    struct filter filter = {0};
    build_filter(network, &filter);
    const struct sock_fprog program = {filter.count, filter.steps};
    if (setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) < 0 ||
        setsockopt(socket, SOL_SOCKET, SO_LOCK_FILTER, &(int){1}, sizeof(int)) < 0)
        return errno;
    if (!has_filter(socket, &filter)) return EPERM;
    return setsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE, "", 0) < 0 ? errno : 0;
}

static int receive_without_waiting(int channel) {
    char byte = 0;
    return recv(channel, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 1 ? monitor_receive_fd(channel) : -1;
}

/* Our copy is closed before the answer, or it could keep the port after the program has closed its own. */
static void on_request(void *owner) {
    struct monitor *monitor = owner;
    SCOPED_FD asker = monitor_receive_fd(monitor->publish_requests);
    int socket = receive_without_waiting(asker);
    if (socket < 0) return;
    int failure = open_to_network(&monitor->network, socket);
    close(socket);
    send(asker, &failure, sizeof failure, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool published_ports_serve(struct monitor *monitor, struct error *err) {
    int ends[2];
    if (monitor->network.published.count > MAX_PORTS)
        return error_set(err, 0, "network.publish has more than %d ports; list fewer", MAX_PORTS);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    monitor->publish_requests = ends[0];
    monitor->publisher = ends[1];
    loop_when_readable(monitor->loop, &monitor->publish_source, ends[0], on_request, monitor);
    monitor->setup.has_publisher = true;
    return true;
}
