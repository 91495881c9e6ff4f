#include "backends/linux/mediator/listen_table.h"

#include "base/text.h"

#include "netns/tcp_table.h"

static size_t entries_in_use(size_t count, size_t room) { return count < room ? count : room; }

void listen_table_note_name(struct listen_table *table, ino_t inode, const struct abstract_name *name) {
    table->named[table->named_count++ % MAX_ABSTRACT_NAMES] = (struct abstract_listener){*name, inode, 0};
}

void listen_table_note_listening(struct listen_table *table, ino_t inode, pid_t process) {
    table->inodes->items[table->inodes->count++ % MAX_LISTENING] = inode;
    for (size_t i = 0; i < entries_in_use(table->named_count, MAX_ABSTRACT_NAMES); i++)
        if (table->named[i].inode == inode) table->named[i].process = process;
}

pid_t listen_table_find_name(const struct listen_table *table, const struct abstract_name *name) {
    for (size_t age = 1; age <= entries_in_use(table->named_count, MAX_ABSTRACT_NAMES); age++) {
        const struct abstract_listener *server =
            &table->named[(table->named_count - age) % MAX_ABSTRACT_NAMES];
        if (server->process && server->name.length == name->length &&
            memcmp(server->name.bytes, name->bytes, name->length) == 0)
            return server->process;
    }
    return 0;
}

static bool is_ours(const struct listen_table *table, ino_t inode) {
    for (size_t i = entries_in_use(table->inodes->count, MAX_LISTENING); i--;)
        if (table->inodes->items[i] == inode) return true;
    return false;
}

static bool would_accept(const struct address *bound, const struct address *dialled) {
    const struct address any = {{0}}, any_v4 = address_of_v4(any.bytes);
    return address_within(bound, dialled, ADDRESS_BITS) || address_within(bound, &any, ADDRESS_BITS) ||
           (address_is_v4(dialled) && address_within(bound, &any_v4, ADDRESS_BITS));
}

struct listener_count {
    const struct listen_table *table;
    const struct endpoint *to;
    size_t ours, others;
};

static bool count_listener(const struct tcp_entry *entry, void *argument) {
    struct listener_count *listener_count = argument;
    if (entry->state != TCP_LISTEN) return false;
    if (entry->local.port == listener_count->to->port &&
        would_accept(&entry->local.address, &listener_count->to->address))
        ++*(is_ours(listener_count->table, entry->inode) ? &listener_count->ours : &listener_count->others);
    return true;
}

bool listen_table_own_port(const struct listen_table *table, const struct endpoint *to) {
    struct listener_count listener_count = {table, to, 0, 0};
    return table->inodes->count && tcp_table_each(count_listener, &listener_count) && listener_count.ours &&
           !listener_count.others;
}

bool listen_table_others_port(const struct listen_table *table, const struct endpoint *to) {
    struct listener_count listener_count = {table, to, 0, 0};
    return tcp_table_each(count_listener, &listener_count) && listener_count.others;
}
