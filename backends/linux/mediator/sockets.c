#include "backends/linux/mediator/sockets.h"

#include "backends/linux/seccomp/credentials.h"
#include "base/fd.h"
#include "base/os/clock.h"
#include "base/os/descendants.h"
#include "base/os/proc.h"
#include "base/path.h"
#include "netns/addresses.h"
#include "policy/net/egress.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

union any_address {
    union socket_address ip;
    struct sockaddr_un local;
    struct sockaddr_storage room;
};

static void release(struct held_socket *held) {
    if (held && held->inode) close(held->fd);
    if (held) held->inode = 0;
}

static struct held_socket *find_held(struct sockets *sockets, ino_t inode) {
    for (size_t i = 0; i < MAX_HELD_SOCKETS && inode; i++)
        if (sockets->held[i].inode == inode) return &sockets->held[i];
    return NULL;
}

static int option_of(const struct held_socket *held, int option, int otherwise) {
    int value = otherwise;
    if (held) getsockopt(held->fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

/* With SO_BINDTODEVICE on lo, a socket serves no other machine, whatever address it is bound to. Undoing that
 * takes a capability. */
static int make_socket(struct sockets *sockets, int family, int type, bool loopback_only) {
    SCOPED_FD fd = socket(family, type | SOCK_CLOEXEC, 0);
    if (fd < 0 && errno == EMFILE) {
        for (size_t i = 0; i < MAX_HELD_SOCKETS; i++) release(&sockets->held[i]);
        fd = socket(family, type | SOCK_CLOEXEC, 0);
    }
    return fd >= 0 && (!loopback_only || setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof "lo") == 0)
               ? fd_take(&fd)
               : -1;
}

/* Nothing tells us when the program closes a socket unused, so our oldest copy is dropped. */
void sockets_create(struct sockets *sockets, const struct notif *notif) {
    struct held_socket *slot = &sockets->held[sockets->made++ % MAX_HELD_SOCKETS];
    struct stat status;
    release(slot);
    SCOPED_FD fd =
        make_socket(sockets, notif_int(notif, 0), notif_int(notif, 1), notif_int(notif, 0) != AF_UNIX);
    if (fd < 0 || fstat(fd, &status) < 0) {
        notif_answer(notif, errno);
        return;
    }
    notif_answer_with(notif, fd, notif_int(notif, 1) & SOCK_CLOEXEC);
    *slot = (struct held_socket){status.st_ino, fd_take(&fd)};
}

/* The address of a bind or a connect. Returns its size, or 0 with errno set. */
static socklen_t read_address(const struct notif *notif, union any_address *out) {
    socklen_t size = (socklen_t)notif_int(notif, 2);
    errno = EINVAL;
    return size >= sizeof(sa_family_t) && size <= sizeof *out &&
                   notif_read(notif, notif->request.data.args[1], out, size)
               ? size
               : 0;
}

static bool name_of(const union any_address *address, socklen_t size, struct abstract_name *out) {
    out->length = size - offsetof(struct sockaddr_un, sun_path);
    if (address->local.sun_family != AF_UNIX || !out->length || out->length > sizeof out->bytes ||
        *address->local.sun_path)
        return false;
    memcpy(out->bytes, address->local.sun_path, out->length);
    return true;
}

static bool is_whole_ip_address(const union any_address *address, socklen_t size) {
    int family = address->ip.any.sa_family;
    return (family == AF_INET && size >= sizeof address->ip.v4) ||
           (family == AF_INET6 && size >= offsetof(struct sockaddr_in6, sin6_scope_id));
}

/* The program may bind another address than the one that was read. The monitor's filter allows for that. */
static int publish(const struct sockets *sockets, const struct held_socket *held,
                   const union any_address *address, socklen_t size) {
    if (!sockets->container || !is_whole_ip_address(address, size) ||
        option_of(held, SO_DOMAIN, AF_UNSPEC) != address->ip.any.sa_family)
        return 0;
    const struct endpoint at = socket_endpoint_of(&address->ip);
    return container_publish(sockets->container, held->fd, &at);
}

static bool has_expired(const struct sockets *sockets) {
    return sockets->network->valid_until && sockets->network->valid_until <= clock_boot_milliseconds();
}

/* A port that is published under its own number has no relay at which the proxy could close it. */
static bool is_published_directly(const struct sockets *sockets, const union any_address *address,
                                  socklen_t size) {
    if (!is_whole_ip_address(address, size)) return false;
    const uint16_t port = socket_endpoint_of(&address->ip).port;
    return network_publishes(sockets->network, (struct published){port, port});
}

/* While a standalone proxy is down its port is free, and its other clients would reach whoever took it. */
static bool is_standalone_port(const struct sockets *sockets, const union any_address *address) {
    const int family = address->ip.any.sa_family;
    return sockets->standalone.port && (family == AF_INET || family == AF_INET6) &&
           ntohs(address->ip.v4.sin_port) == sockets->standalone.port;
}

/* With no capability, as the program has none. Returns 0 or an errno. */
static int bind_for_program(const struct held_socket *held, const union any_address *address,
                            socklen_t size) {
    struct credentials own;
    if (!credentials_own(&own)) return errno;
    struct credentials powerless = own;
    powerless.effective = 0;
    int failure = credentials_assume(&powerless) && bind(held->fd, &address->ip.any, size) == 0 ? 0 : errno;
    credentials_restore(&own);
    return failure;
}

/* Our copy would keep the port or the name taken after the program has closed its own. */
void sockets_bind(struct sockets *sockets, const struct notif *notif) {
    union any_address address = {0};
    struct abstract_name name;
    ino_t inode = notif_socket(notif, notif_int(notif, 0));
    struct held_socket *held = find_held(sockets, inode);
    const bool is_expired = has_expired(sockets);
    socklen_t size =
        sockets->landlock_holds_unix && !sockets->container && !is_expired && !sockets->standalone.port
            ? 0
            : read_address(notif, &address);
    if (size && name_of(&address, size, &name)) listen_table_note_name(&sockets->table, inode, &name);
    int failure = is_standalone_port(sockets, &address) ? EADDRINUSE
                  : is_expired && is_published_directly(sockets, &address, size)
                      ? EACCES
                      : publish(sockets, held, &address, size);
    bool is_ours = sockets->landlock_denies_bind && size && option_of(held, SO_DOMAIN, AF_UNIX) != AF_UNIX;
    if (is_ours && !failure) failure = bind_for_program(held, &address, size);
    /* A program may try another port with the same socket. */
    if (!is_ours || !failure) release(held);
    if (failure || is_ours)
        notif_answer(notif, failure);
    else
        notif_continue(notif);
}

void sockets_listen(struct sockets *sockets, const struct notif *notif) {
    ino_t inode = notif_socket(notif, notif_int(notif, 0));
    if (inode)
        listen_table_note_listening(&sockets->table, inode,
                                    (pid_t)proc_field(notif_thread(notif), "status", "Tgid:", 10));
    release(find_held(sockets, inode));
    notif_continue(notif);
}

static bool is_beneath_any(const char *path, const strings *roots) {
    EACH (root, roots)
        if (path_within(path, *root)) return true;
    return false;
}

static bool is_the_hosts(const struct sockets *sockets, int file) {
    struct stat status;
    if (fstat(file, &status) < 0) return true;
    EACH (known, &sockets->unix_of_host)
        if (known->st_dev == status.st_dev && known->st_ino == status.st_ino) return true;
    return false;
}

/* These return 0 or an errno. The socket is opened first, so that the one that is checked is the one that is
 * dialled. */
static int route_to_path(const struct sockets *sockets, const char *path, struct connect_job *job) {
    char from_caller[2 * sizeof job->address.local], real[PATH_MAX] = "",
                                                     *handle = job->address.local.sun_path;
    const char *own = text_after(path, "/proc/self/");
    snprintf(from_caller, sizeof from_caller, "/proc/%d/%s/%s", notif_thread(&job->notif),
             own            ? "."
             : *path == '/' ? "root"
                            : "cwd",
             own ? own : path);
    if ((job->file = open(from_caller, O_PATH | O_CLOEXEC)) < 0) return errno;
    job->address.local = (struct sockaddr_un){.sun_family = AF_UNIX};
    job->address_size = sizeof job->address.local;
    snprintf(handle, sizeof job->address.local.sun_path, "/proc/self/fd/%d", job->file);
    if (readlink(handle, real, sizeof real - 1) < 0) return errno;
    if (is_the_hosts(sockets, job->file)) return EACCES;
    return is_beneath_any(real, &sockets->unix_allowed) && !patterns_cover(&sockets->unix_denied, real)
               ? 0
               : EACCES;
}

/* An abstract name may have gone to a process of the host since, so the program gets the socket only once it
 * is clear who has answered. */
static int route_unix(const struct sockets *sockets, const union any_address *address, socklen_t size,
                      struct connect_job *job) {
    struct abstract_name name;
    if (size > sizeof address->local) return EINVAL;
    if (!name_of(address, size, &name)) return route_to_path(sockets, address->local.sun_path, job);
    job->address.local = address->local;
    job->address_size = size;
    job->server = listen_table_find_name(&sockets->table, &name);
    job->is_new = true;
    return job->server ? 0 : ECONNREFUSED;
}

static void set_destination(struct connect_job *job, int family, const struct address *address,
                            uint16_t port) {
    job->address_size = socket_address_of(address, port, &job->address.ip);
    if (family == job->address.ip.any.sa_family) return;
    job->address.ip.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&job->address.ip.v6.sin6_addr, address->bytes, sizeof address->bytes);
    job->address_size = sizeof job->address.ip.v6;
}

/* To the kernel, an address of all zeros is loopback. */
static struct endpoint destination_of(const union any_address *address) {
    static const struct address zero;
    struct endpoint to = socket_endpoint_of(&address->ip);
    const struct address any = address_is_v4(&to.address) ? address_of_v4(zero.bytes) : zero;
    if (address_within(&to.address, &any, ADDRESS_BITS)) to.address = socket_loopback(socket_family(&any));
    return to;
}

/* The program's sockets can dial only loopback, so that is where a container reaches its own server, even
 * if it names the address of another of its interfaces. */
static void prefer_loopback(const struct sockets *sockets, struct endpoint *to) {
    const struct endpoint local = {.address = socket_loopback(socket_family(&to->address)), .port = to->port};
    if (!sockets->container || address_is_loopback(&to->address)) return;
    if (container_has_address(sockets->container, to) && listen_table_own_port(&sockets->table, &local) &&
        listen_table_own_port(&sockets->table, to))
        *to = local;
}

static int route_by_ip(struct sockets *sockets, const union any_address *address, socklen_t size,
                       struct connect_job *job) {
    int family = address->ip.any.sa_family;
    if (!is_whole_ip_address(address, size)) return EINVAL;
    struct endpoint to = destination_of(address);
    prefer_loopback(sockets, &to);
    bool local = address_is_loopback(&to.address), proxied = sockets->relay.listener >= 0;
    bool standalone =
        to.port && to.port == sockets->standalone.port && endpoint_same_host(&to, &sockets->standalone);
    bool host_port = proxied && egress_is_host_port(sockets->network, &to);
    if (standalone || (local && !host_port && listen_table_own_port(&sockets->table, &to))) {
        job->is_new |= !local;
        set_destination(job, family, &to.address, to.port);
        return 0;
    }
    /* With no resolv.conf, resolvers ask loopback. */
    if (proxied && local && !host_port && to.port == DNS_PORT)
        local = !address_parse(GATEWAY_V4, &to.address);
    if (local && !host_port) return ECONNREFUSED;
    if (!proxied) return ENETUNREACH;
    const struct address loopback = socket_loopback(AF_INET);
    job->relay = &sockets->relay;
    job->dialled = to;
    set_destination(job, family, &loopback, sockets->relay.port);
    return 0;
}

/* With no copy left, a new socket stands in, without the options of the caller's. */
static int assign_socket(struct sockets *sockets, struct held_socket *held, int family,
                         struct connect_job *job) {
    if (job->is_new) {
        const struct endpoint to = socket_endpoint_of(&job->address.ip);
        job->socket = make_socket(sockets, family, option_of(held, SO_TYPE, SOCK_STREAM),
                                  family != AF_UNIX && address_is_loopback(&to.address));
    } else if (held) {
        job->socket = held->fd;
        held->inode = 0;
    }
    if (job->socket < 0) return errno;
    if (family == AF_INET6 && job->relay)
        setsockopt(job->socket, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return 0;
}

static int plan_connect(struct sockets *sockets, ino_t inode, const union any_address *address,
                        socklen_t size, struct connect_job *job) {
    struct held_socket *held = find_held(sockets, inode);
    int family = address->ip.any.sa_family;
    if ((family != AF_UNIX && family != AF_INET && family != AF_INET6) ||
        option_of(held, SO_DOMAIN, family) != family)
        return EAFNOSUPPORT;
    job->is_new = !held;
    int failure = family == AF_UNIX ? route_unix(sockets, address, size, job)
                                    : route_by_ip(sockets, address, size, job);
    return failure ? failure : assign_socket(sockets, held, family, job);
}

void sockets_connect(struct sockets *sockets, const struct notif *notif) {
    struct connect_job job = {.workers = &sockets->workers, .notif = *notif, .socket = -1, .file = -1};
    union any_address address = {0};
    ino_t inode = notif_socket(notif, notif_int(notif, 0));
    socklen_t size = inode ? read_address(notif, &address) : 0;
    int family = address.ip.any.sa_family;
    /* If the program swaps the address meanwhile, Landlock still allows no TCP, and only the granted Unix
     * sockets. */
    if (sockets->landlock_holds_unix && family != AF_INET && family != AF_INET6) {
        notif_continue(notif);
        return;
    }
    int failure = errno;
    if (size && connect_worker_repeat_result(&sockets->workers, inode, &failure)) {
        /* On a blocking socket, as when a call is restarted after a signal, a second connect waits too. */
        if (failure == EALREADY &&
            !(notif_fdinfo_field(notif, notif_int(notif, 0), "flags:", 8) & O_NONBLOCK))
            job.awaited = inode;
        if (job.awaited)
            connect_worker_start(&job);
        else
            notif_answer(notif, failure);
        return;
    }
    if (size) failure = plan_connect(sockets, inode, &address, size, &job);
    if (!failure && size) {
        connect_worker_start(&job);
        return;
    }
    fd_drop(&job.file);
    notif_answer(notif, failure ? failure : EINVAL);
}
