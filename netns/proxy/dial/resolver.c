#include "netns/proxy/dial/resolver.h"

#include "netns/sockets.h"

#define CARES_NO_DEPRECATED
#include <ares.h>
#include <event2/event_struct.h>
#include <netdb.h>
#include <stdio.h>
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
};

struct lookup {
    struct resolver *resolver;
    struct lookup **handle; /* NULL once it is cancelled */
    resolved_function *done;
    void *owner;
};

static void rearm(struct resolver *resolver) {
    struct timeval wait;
    if (ares_timeout(resolver->channel, NULL, &wait)) event_add(&resolver->timer, &wait);
}

static void on_activity(evutil_socket_t fd, short what, void *argument) {
    struct resolver *resolver = argument;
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

struct resolver *resolver_create(struct event_base *loop, struct error *err) {
    struct resolver *resolver = NEW(struct resolver);
    struct ares_options options = {
        .lookups = "b", .sock_state_cb = watch_socket, .sock_state_cb_data = resolver};
    resolver->loop = loop;
    event_assign(&resolver->timer, loop, -1, 0, on_activity, resolver);
    int status = ares_library_init(ARES_LIB_INIT_ALL);
    if (!status)
        status = ares_init_options(&resolver->channel, &options, ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB);
    if (!status) return resolver;
    error_set(err, 0, "read /etc/resolv.conf: %s", ares_strerror(status));
    return NULL;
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

static void on_answer(void *argument, int status, int timeouts, struct ares_addrinfo *answer) {
    struct lookup lookup = *(struct lookup *)argument;
    families found = {0};
    (void)timeouts;
    free(argument);
    lookup.resolver->lookups--;
    for (const struct ares_addrinfo_node *node = answer ? answer->nodes : NULL; node; node = node->ai_next) {
        union socket_address address = {0};
        if (node->ai_addrlen > sizeof address) continue;
        keep(found, socket_endpoint_of(memcpy(&address, node->ai_addr, node->ai_addrlen)).address);
    }
    if (answer) ares_freeaddrinfo(answer);
    if (!lookup.handle) return;
    *lookup.handle = NULL;
    bool absent = status == ARES_SUCCESS || status == ARES_ENODATA || status == ARES_ENOTFOUND;
    deliver(found, lookup.done, lookup.owner, absent ? "the name has no address" : ares_strerror(status));
}

static void read_hosts_file(struct resolver *resolver, const char *name, int family, families found) {
    struct hostent *host = NULL;
    if (ares_gethostbyname_file(resolver->channel, name, family, &host) != ARES_SUCCESS) return;
    for (char **bytes = host->h_addr_list; *bytes; bytes++) {
        struct address v6 = {0};
        if (host->h_addrtype == AF_INET6) memcpy(v6.bytes, *bytes, sizeof v6.bytes);
        keep(found, host->h_addrtype == AF_INET6 ? v6 : address_of_v4(*bytes));
    }
    ares_free_hostent(host);
}

void resolver_start(struct resolver *resolver, const char *name, struct lookup **handle,
                    resolved_function *done, void *owner) {
    static const struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
    char query[ENDPOINT_TEXT_SIZE];
    families found = {0};
    read_hosts_file(resolver, name, AF_INET6, found);
    read_hosts_file(resolver, name, AF_INET, found);
    bool ask = !found[0].count && !found[1].count && resolver->lookups < MAX_LOOKUPS;
    struct lookup *lookup = ask ? malloc(sizeof *lookup) : NULL;
    if (!lookup) {
        deliver(found, done, owner, "too many names are being resolved at once");
        return;
    }
    *lookup = (struct lookup){resolver, handle, done, owner};
    *handle = lookup;
    resolver->lookups++;
    /* A trailing dot stops the search list from turning an allowed name into another. A name of one label
     * gets none, because it needs the search list. */
    snprintf(query, sizeof query, "%s%s", name, strchr(name, '.') ? "." : "");
    ares_getaddrinfo(resolver->channel, query, NULL, &hints, on_answer, lookup);
    rearm(resolver);
}

void resolver_cancel(struct lookup **handle) {
    if (*handle) (*handle)->handle = NULL;
    *handle = NULL;
}
