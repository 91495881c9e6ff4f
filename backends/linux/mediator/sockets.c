#include "backends/linux/mediator/sockets.h"

#include "base/fd.h"
#include "base/os/descendants.h"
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

/* A socket that is tied to loopback serves no other machine, whatever it is bound to. Only a capability
 * unties it. */
static int make_socket(struct sockets *sockets, int family, int type, bool tied) {
    SCOPED_FD fd = socket(family, type | SOCK_CLOEXEC, 0);
    if (fd < 0 && errno == EMFILE) {
        for (size_t i = 0; i < MAX_HELD_SOCKETS; i++) release(&sockets->held[i]);
        fd = socket(family, type | SOCK_CLOEXEC, 0);
    }
    return fd >= 0 && (!tied || setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof "lo") == 0)
               ? fd_take(&fd)
               : -1;
}

/* Nothing tells us when the tree closes one unused, so the oldest copy gives way. */
void sockets_create(struct sockets *sockets, const struct call *call) {
    struct held_socket *place = &sockets->held[sockets->made++ % MAX_HELD_SOCKETS];
    struct stat status;
    release(place);
    SCOPED_FD fd = make_socket(sockets, call_int(call, 0), call_int(call, 1), call_int(call, 0) != AF_UNIX);
    if (fd < 0 || fstat(fd, &status) < 0) {
        call_answer(call, errno);
        return;
    }
    call_answer_with(call, fd, call_int(call, 1) & SOCK_CLOEXEC);
    *place = (struct held_socket){status.st_ino, fd_take(&fd)};
}

/* The address of a bind or a connect. Returns its size, or 0 with errno set. */
static socklen_t read_address(const struct call *call, union any_address *out) {
    socklen_t size = (socklen_t)call_int(call, 2);
    errno = EINVAL;
    return size >= sizeof(sa_family_t) && size <= sizeof *out &&
                   call_read(call, call->request.data.args[1], out, size)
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

/* Our copy would keep the port or the name taken after the tree has closed its own. */
void sockets_bind(struct sockets *sockets, const struct call *call) {
    union any_address address = {0};
    struct abstract_name name;
    ino_t inode = call_socket(call, call_int(call, 0));
    socklen_t size = sockets->landlock_holds_unix ? 0 : read_address(call, &address);
    if (size && name_of(&address, size, &name)) servers_note_name(&sockets->servers, inode, &name);
    release(find_held(sockets, inode));
    call_continue(call);
}

void sockets_listen(struct sockets *sockets, const struct call *call) {
    ino_t inode = call_socket(call, call_int(call, 0));
    if (inode)
        servers_note_listening(&sockets->servers, inode,
                               (pid_t)process_figure(call_thread(call), "status", "Tgid:", 10));
    release(find_held(sockets, inode));
    call_continue(call);
}

static bool is_beneath_any(const char *path, const strings *roots) {
    EACH (root, roots)
        if (path_within(path, *root)) return true;
    return false;
}

/* These return 0 or an errno. The socket is opened first, so that the one that is checked is the one that is
 * dialled. */
static int route_to_path(const struct sockets *sockets, const char *path, struct errand *errand) {
    char from_caller[2 * sizeof errand->address.local], real[PATH_MAX] = "",
                                                        *handle = errand->address.local.sun_path;
    const char *own = text_after(path, "/proc/self/");
    snprintf(from_caller, sizeof from_caller, "/proc/%d/%s/%s", call_thread(&errand->call),
             own            ? "."
             : *path == '/' ? "root"
                            : "cwd",
             own ? own : path);
    if ((errand->file = open(from_caller, O_PATH | O_CLOEXEC)) < 0) return errno;
    errand->address.local = (struct sockaddr_un){.sun_family = AF_UNIX};
    errand->address_size = sizeof errand->address.local;
    snprintf(handle, sizeof errand->address.local.sun_path, "/proc/self/fd/%d", errand->file);
    if (readlink(handle, real, sizeof real - 1) < 0) return errno;
    return is_beneath_any(real, &sockets->unix_roots) && !is_beneath_any(real, &sockets->unix_holes) ? 0
                                                                                                     : EACCES;
}

/* An abstract name may have gone to a process of the host since, so the tree gets the socket only once it is
 * clear who has answered. */
static int route_locally(const struct sockets *sockets, const union any_address *address, socklen_t size,
                         struct errand *errand) {
    struct abstract_name name;
    if (size > sizeof address->local) return EINVAL;
    if (!name_of(address, size, &name)) return route_to_path(sockets, address->local.sun_path, errand);
    errand->address.local = address->local;
    errand->address_size = size;
    errand->server = servers_find_name(&sockets->servers, &name);
    errand->is_new = true;
    return errand->server ? 0 : ECONNREFUSED;
}

static void aim(struct errand *errand, int family, const struct address *address, uint16_t port) {
    errand->address_size = socket_address_of(address, port, &errand->address.ip);
    if (family == errand->address.ip.any.sa_family) return;
    errand->address.ip.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&errand->address.ip.v6.sin6_addr, address->bytes, sizeof address->bytes);
    errand->address_size = sizeof errand->address.ip.v6;
}

/* To the kernel, an address of all zeros is loopback. */
static struct endpoint destination_of(const union any_address *address) {
    static const struct address zero;
    struct endpoint to = socket_endpoint_of(&address->ip);
    const struct address any = address_is_v4(&to.address) ? address_of_v4(zero.bytes) : zero;
    if (address_within(&to.address, &any, ADDRESS_BITS)) to.address = socket_loopback(socket_family(&any));
    return to;
}

static int route_by_ip(const struct sockets *sockets, const union any_address *address, socklen_t size,
                       struct errand *errand) {
    int family = address->ip.any.sa_family;
    if (size < (family == AF_INET ? sizeof address->ip.v4 : offsetof(struct sockaddr_in6, sin6_scope_id)))
        return EINVAL;
    struct endpoint to = destination_of(address);
    bool local = address_is_loopback(&to.address), proxied = sockets->relay.listener >= 0;
    bool standalone =
        to.port && to.port == sockets->standalone.port && endpoint_same_host(&to, &sockets->standalone);
    bool host_port = proxied && egress_is_host_port(sockets->network, &to);
    if (standalone || (local && !host_port && servers_own_port(&sockets->servers, &to))) {
        errand->is_new |= !local;
        aim(errand, family, &to.address, to.port);
        return 0;
    }
    /* With no resolv.conf, resolvers ask loopback. */
    if (proxied && local && !host_port && to.port == DNS_PORT)
        local = !address_parse(GATEWAY_V4, &to.address);
    if (local && !host_port) return ECONNREFUSED;
    if (!proxied) return ENETUNREACH;
    const struct address loopback = socket_loopback(AF_INET);
    errand->relay = &sockets->relay;
    errand->dialled = to;
    aim(errand, family, &loopback, sockets->relay.port);
    return 0;
}

/* With no copy left, a new socket stands in, without the options of the caller's. */
static int equip(struct sockets *sockets, struct held_socket *held, int family, struct errand *errand) {
    if (errand->is_new) {
        const struct endpoint to = socket_endpoint_of(&errand->address.ip);
        errand->socket = make_socket(sockets, family, option_of(held, SO_TYPE, SOCK_STREAM),
                                     family != AF_UNIX && address_is_loopback(&to.address));
    } else if (held) {
        errand->socket = held->fd;
        held->inode = 0;
    }
    if (errand->socket < 0) return errno;
    if (family == AF_INET6 && errand->relay)
        setsockopt(errand->socket, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return 0;
}

static int plan_errand(struct sockets *sockets, ino_t inode, const union any_address *address, socklen_t size,
                       struct errand *errand) {
    struct held_socket *held = find_held(sockets, inode);
    int family = address->ip.any.sa_family;
    if ((family != AF_UNIX && family != AF_INET && family != AF_INET6) ||
        option_of(held, SO_DOMAIN, family) != family)
        return EAFNOSUPPORT;
    errand->is_new = !held;
    int failure = family == AF_UNIX ? route_locally(sockets, address, size, errand)
                                    : route_by_ip(sockets, address, size, errand);
    return failure ? failure : equip(sockets, held, family, errand);
}

void sockets_connect(struct sockets *sockets, const struct call *call) {
    struct errand errand = {.call = *call, .socket = -1, .file = -1};
    union any_address address = {0};
    ino_t inode = call_socket(call, call_int(call, 0));
    socklen_t size = inode ? read_address(call, &address) : 0;
    int family = address.ip.any.sa_family;
    /* Whatever the tree swaps in meanwhile, Landlock then holds it: no TCP at all, and only the granted
     * sockets. */
    if (sockets->landlock_holds_unix && family != AF_INET && family != AF_INET6) {
        call_continue(call);
        return;
    }
    int failure = errno;
    if (size && errand_repeat_result(inode, &failure)) {
        call_answer(call, failure);
        return;
    }
    if (size) failure = plan_errand(sockets, inode, &address, size, &errand);
    if (!failure && size) {
        errand_start(&errand);
        return;
    }
    fd_drop(&errand.file);
    call_answer(call, failure ? failure : EINVAL);
}
