#include "netns/proxy/dial/resolver.h"

#include "base/fd.h"
#include "netns/proxy/dial/host_files.h"
#include "netns/proxy/dial/hosts_file.h"
#include "netns/sockets.h"

#define CARES_NO_DEPRECATED
#include <ares.h>
#include <event2/event_struct.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/queue.h>

enum { MAX_LOOKUPS = 4096 };

struct watched {
    LIST_ENTRY(watched) link;
    struct event event;
};

struct resolver {
    struct event_base *loop;
    ares_channel channel;
    struct event timer;
    LIST_HEAD(, watched) sockets;
    size_t lookups;
    bool in_container;
    struct stat settings_version, hosts_version;
    struct bytes hosts; /* mapped */
};

struct lookup {
    struct resolver *resolver;
    struct lookup **handle; /* NULL once it is cancelled */
    void *owner;
    resolved_function *done;   /* for addresses */
    replied_function *replied; /* or else for records of `type` */
    enum dns_type type;
    char name[MAX_HOST_NAME + 1];
};

static void follow_settings(struct resolver *resolver);

/* A query may be waiting for a name server that the host has since left, so look each second. */
static void rearm(struct resolver *resolver) {
    struct timeval wait, longest = {.tv_sec = 1};
    if (resolver->lookups) event_add(&resolver->timer, ares_timeout(resolver->channel, &longest, &wait));
}

static void on_activity(evutil_socket_t fd, short what, void *argument) {
    struct resolver *resolver = argument;
    if (what & EV_TIMEOUT) follow_settings(resolver);
    ares_process_fd(resolver->channel, what & EV_READ ? fd : ARES_SOCKET_BAD,
                    what & EV_WRITE ? fd : ARES_SOCKET_BAD);
    rearm(resolver);
}

/* If a socket cannot be watched, its queries time out. */
static void watch_socket(void *argument, ares_socket_t fd, int readable, int writable) {
    struct resolver *resolver = argument;
    struct watched *watched = LIST_FIRST(&resolver->sockets);
    while (watched && event_get_fd(&watched->event) != fd) watched = LIST_NEXT(watched, link);
    if (watched) {
        event_del(&watched->event);
        LIST_REMOVE(watched, link);
        free(watched);
    }
    if ((!readable && !writable) || !(watched = calloc(1, sizeof *watched))) return;
    LIST_INSERT_HEAD(&resolver->sockets, watched, link);
    event_assign(&watched->event, resolver->loop, fd,
                 (short)(EV_PERSIST | (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0)), on_activity,
                 resolver);
    event_add(&watched->event, NULL);
}

static int open_channel(struct resolver *resolver, char *settings_path, ares_channel *out) {
    struct ares_options options = {
        .lookups = "b", .sock_state_cb = watch_socket, .sock_state_cb_data = resolver};
    options.resolvconf_path = settings_path;
    return ares_init_options(
        out, &options, ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB | (settings_path ? ARES_OPT_RESOLVCONF : 0));
}

/* Landlock lets any process open its own memfd. */
static int open_channel_from_copy(struct resolver *resolver, ares_channel *out) {
    char path[sizeof "/proc/self/fd/2147483647"];
    SCOPED_FD copy = host_files_copy(HOST_FILE_RESOLVER);
    snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    return stat(path, &(struct stat){0}) < 0 ? ARES_EFILE : open_channel(resolver, path, out);
}

struct resolver *resolver_create(struct event_base *loop, bool in_container, struct error *err) {
    struct resolver *resolver = NEW(struct resolver);
    resolver->loop = loop;
    resolver->in_container = in_container;
    resolver->settings_version = host_files_version(HOST_FILE_RESOLVER);
    event_assign(&resolver->timer, loop, -1, 0, on_activity, resolver);
    int status = ares_library_init(ARES_LIB_INIT_ALL);
    if (!status)
        status = in_container ? open_channel_from_copy(resolver, &resolver->channel)
                              : open_channel(resolver, NULL, &resolver->channel);
    if (!status) return resolver;
    error_set(err, 0, "read /etc/resolv.conf: %s", ares_strerror(status));
    return NULL;
}

/* If the new settings cannot be read, the old ones stay until the next lookup. Destroying the old channel
 * makes each of its queries start again, on the new one. */
static void follow_settings(struct resolver *resolver) {
    const struct stat version = host_files_version(HOST_FILE_RESOLVER);
    if (host_files_same_version(&version, &resolver->settings_version)) return;
    ares_channel old = resolver->channel, fresh = NULL;
    if (open_channel_from_copy(resolver, &fresh) != ARES_SUCCESS) return;
    resolver->settings_version = version;
    resolver->channel = fresh;
    ares_destroy(old);
}

static void follow_hosts(struct resolver *resolver) {
    const struct stat version = host_files_version(HOST_FILE_HOSTS);
    if (host_files_same_version(&version, &resolver->hosts_version)) return;
    struct stat status;
    SCOPED_FD copy = host_files_copy(HOST_FILE_HOSTS);
    if (copy < 0 || fstat(copy, &status) < 0) return;
    size_t length = (size_t)status.st_size;
    void *text = length ? mmap(NULL, length, PROT_READ, MAP_PRIVATE, copy, 0) : NULL;
    if (text == MAP_FAILED) return;
    if (resolver->hosts.length) munmap((void *)resolver->hosts.data, resolver->hosts.length);
    resolver->hosts = (struct bytes){text, length};
    resolver->hosts_version = version;
}

/* By family, IPv6 first. */
typedef struct addresses families[2];

static void keep(families found, struct address address) {
    struct addresses *list = &found[address_is_v4(&address)];
    if (list->count < MAX_ADDRESSES / 2) list->items[list->count++] = address;
}

static void deliver(families found, resolved_function *done, void *owner, const char *problem) {
    struct addresses all = {0};
    for (size_t i = 0; i < MAX_ADDRESSES; i++)
        if (i / 2 < found[i % 2].count) all.items[all.count++] = found[i % 2].items[i / 2];
    done(owner, &all, problem);
}

static void ask(struct lookup *lookup);

/* Returns whether its owner is to be told. */
static bool conclude(struct lookup *lookup, int status, struct lookup *out) {
    if (status == ARES_EDESTRUCTION && lookup->handle) {
        ask(lookup);
        return false;
    }
    *out = *lookup;
    free(lookup);
    out->resolver->lookups--;
    if (out->handle) *out->handle = NULL;
    return out->handle;
}

static void on_addresses(void *argument, int status, int timeouts, struct ares_addrinfo *answer) {
    struct lookup lookup;
    families found = {0};
    (void)timeouts;
    for (const struct ares_addrinfo_node *node = answer ? answer->nodes : NULL; node; node = node->ai_next) {
        union socket_address address = {0};
        if (node->ai_addrlen > sizeof address) continue;
        keep(found, socket_endpoint_of(memcpy(&address, node->ai_addr, node->ai_addrlen)).address);
    }
    if (answer) ares_freeaddrinfo(answer);
    if (!conclude(argument, status, &lookup)) return;
    bool absent = status == ARES_SUCCESS || status == ARES_ENODATA || status == ARES_ENOTFOUND;
    deliver(found, lookup.done, lookup.owner, absent ? "the name has no address" : ares_strerror(status));
}

static void on_records(void *argument, int status, int timeouts, unsigned char *reply, int length) {
    struct lookup lookup;
    (void)timeouts;
    if (!conclude(argument, status, &lookup)) return;
    enum dns_code code = status == ARES_SUCCESS || status == ARES_ENODATA ? DNS_OK
                         : status == ARES_ENOTFOUND                       ? DNS_NO_SUCH_NAME
                                                                          : DNS_SERVER_FAILURE;
    lookup.replied(lookup.owner, code, (struct bytes){reply, status == ARES_SUCCESS ? (size_t)length : 0});
}

static void ask(struct lookup *lookup) {
    static const struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
    struct resolver *resolver = lookup->resolver;
    char query[ENDPOINT_TEXT_SIZE];
    /* A trailing dot stops the search list from turning an allowed name into another. A name of one label
     * gets none, because it needs the search list. */
    bool absolute = strchr(lookup->name, '.') && !resolver->in_container;
    snprintf(query, sizeof query, "%s%s", lookup->name, absolute ? "." : "");
    if (lookup->replied)
        ares_query(resolver->channel, query, DNS_CLASS_INTERNET, (int)lookup->type, on_records, lookup);
    else
        ares_getaddrinfo(resolver->channel, query, NULL, &hints, on_addresses, lookup);
    rearm(resolver);
}

static bool begin(struct lookup wanted, const char *name) {
    struct resolver *resolver = wanted.resolver;
    follow_settings(resolver);
    struct lookup *lookup = resolver->lookups < MAX_LOOKUPS ? malloc(sizeof *lookup) : NULL;
    if (!lookup) return false;
    *lookup = wanted;
    snprintf(lookup->name, sizeof lookup->name, "%s", name);
    *lookup->handle = lookup;
    resolver->lookups++;
    ask(lookup);
    return true;
}

void resolver_start(struct resolver *resolver, const char *name, struct lookup **handle,
                    resolved_function *done, void *owner) {
    families found = {0};
    struct address address;
    follow_hosts(resolver);
    for (struct bytes rest = resolver->hosts; hosts_file_next(&rest, name, &address);) keep(found, address);
    if (found[0].count || found[1].count ||
        !begin((struct lookup){resolver, handle, owner, .done = done}, name))
        deliver(found, done, owner, "too many names are being resolved at once");
}

void resolver_query(struct resolver *resolver, const char *name, enum dns_type type, struct lookup **handle,
                    replied_function *replied, void *owner) {
    if (!begin((struct lookup){resolver, handle, owner, .replied = replied, .type = type}, name))
        replied(owner, DNS_SERVER_FAILURE, (struct bytes){0});
}

void resolver_cancel(struct lookup **handle) {
    if (*handle) (*handle)->handle = NULL;
    *handle = NULL;
}
