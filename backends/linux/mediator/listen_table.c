#include "backends/linux/mediator/listen_table.h"

#include "base/text.h"

#include "netns/tcp_table.h"

static size_t held_of(size_t count, size_t room) { return count < room ? count : room; }

void servers_note_name(struct servers *servers, ino_t inode, const struct abstract_name *name) {
    servers->named[servers->named_count++ % MAX_NAMED_SERVERS] = (struct named_server){*name, inode, 0};
}

void servers_note_listening(struct servers *servers, ino_t inode, pid_t process) {
    servers->inodes[servers->count++ % MAX_SERVERS] = inode;
    for (size_t i = 0; i < held_of(servers->named_count, MAX_NAMED_SERVERS); i++)
        if (servers->named[i].inode == inode) servers->named[i].process = process;
}

pid_t servers_find_name(const struct servers *servers, const struct abstract_name *name) {
    for (size_t age = 1; age <= held_of(servers->named_count, MAX_NAMED_SERVERS); age++) {
        const struct named_server *server = &servers->named[(servers->named_count - age) % MAX_NAMED_SERVERS];
        if (server->process && server->name.length == name->length &&
            memcmp(server->name.bytes, name->bytes, name->length) == 0)
            return server->process;
    }
    return 0;
}

static bool is_ours(const struct servers *servers, ino_t inode) {
    for (size_t i = held_of(servers->count, MAX_SERVERS); i--;)
        if (servers->inodes[i] == inode) return true;
    return false;
}

static bool would_accept(const struct address *bound, const struct address *dialled) {
    const struct address any = {{0}}, any_v4 = address_of_v4(any.bytes);
    return address_within(bound, dialled, ADDRESS_BITS) || address_within(bound, &any, ADDRESS_BITS) ||
           (address_is_v4(dialled) && address_within(bound, &any_v4, ADDRESS_BITS));
}

struct census {
    const struct servers *servers;
    const struct endpoint *to;
    size_t ours, others;
};

static bool count_listener(const struct tcp_entry *entry, void *argument) {
    struct census *census = argument;
    if (entry->state != TCP_LISTEN) return false;
    if (entry->local.port == census->to->port && would_accept(&entry->local.address, &census->to->address))
        ++*(is_ours(census->servers, entry->inode) ? &census->ours : &census->others);
    return true;
}

bool servers_own_port(const struct servers *servers, const struct endpoint *to) {
    struct census census = {servers, to, 0, 0};
    return servers->count && tcp_table_each(count_listener, &census) && census.ours && !census.others;
}
