#include "backends/native/servers.h"

#include "base/text.h"

#include <errno.h>
#include <stdio.h>

enum { STATE_LISTENING = 10, INODE_FIELD = 9, WORD_DIGITS = 8 };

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

/* The kernel prints an address as words in this machine's byte order. */
static struct address address_in(const char *digits, size_t length) {
    uint32_t words[4] = {0};
    struct address address;
    for (size_t i = 0; i < COUNT(words) && (i + 1) * WORD_DIGITS <= length; i++) {
        char word[WORD_DIGITS + 1] = "";
        words[i] = (uint32_t)strtoul(memcpy(word, digits + i * WORD_DIGITS, WORD_DIGITS), NULL, 16);
    }
    memcpy(address.bytes, words, sizeof words);
    return length == WORD_DIGITS ? address_of_v4(words) : address;
}

static bool would_accept(const struct address *bound, const struct address *dialled) {
    const struct address any = {{0}}, any_v4 = address_of_v4(any.bytes);
    return address_within(bound, dialled, ADDRESS_BITS) || address_within(bound, &any, ADDRESS_BITS) ||
           (address_is_v4(dialled) && address_within(bound, &any_v4, ADDRESS_BITS));
}

struct census {
    size_t ours, others;
};

/* False at the end of the listening sockets, which the kernel lists first. */
static bool count_line(const struct servers *servers, char *line, const struct endpoint *to,
                       struct census *census) {
    char *fields[INODE_FIELD + 1], *rest = NULL;
    for (size_t i = 0; i < COUNT(fields); i++)
        if (!(fields[i] = strtok_r(i ? NULL : line, " ", &rest))) return false;
    const char *colon = strchr(fields[1], ':');
    if (!colon) return true;
    if (strtoul(fields[3], NULL, 16) != STATE_LISTENING) return false;
    struct address bound = address_in(fields[1], (size_t)(colon - fields[1]));
    if (strtoul(colon + 1, NULL, 16) == to->port && would_accept(&bound, &to->address))
        ++*(is_ours(servers, strtoul(fields[INODE_FIELD], NULL, 10)) ? &census->ours : &census->others);
    return true;
}

bool servers_own_port(const struct servers *servers, const struct endpoint *to) {
    static const char *const tables[] = {"/proc/net/tcp", "/proc/net/tcp6"};
    struct census census = {0};
    char line[256];
    for (size_t i = 0; i < COUNT(tables) && servers->count; i++) {
        FILE *table = fopen(tables[i], "re");
        census.others += !table && errno != ENOENT;
        while (table && fgets(line, sizeof line, table) && count_line(servers, line, to, &census)) continue;
        if (table) fclose(table);
    }
    return census.ours && !census.others;
}
