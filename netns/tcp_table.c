#include "netns/tcp_table.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ADDRESS_FIELD = 1, STATE_FIELD = 3, INODE_FIELD = 9, WORD_DIGITS = 8 };

/* The kernel prints an address as words in this machine's byte order. */
static struct address parse_address(const char *digits, size_t length) {
    uint32_t words[4] = {0};
    struct address address;
    for (size_t i = 0; i < COUNT(words) && (i + 1) * WORD_DIGITS <= length; i++) {
        char word[WORD_DIGITS + 1] = "";
        words[i] = (uint32_t)strtoul(memcpy(word, digits + i * WORD_DIGITS, WORD_DIGITS), NULL, 16);
    }
    memcpy(address.bytes, words, sizeof words);
    return length == WORD_DIGITS ? address_of_v4(words) : address;
}

/* False for the heading. */
static bool parse_line(char *line, struct tcp_entry *out) {
    char *fields[INODE_FIELD + 1], *rest = NULL;
    for (size_t i = 0; i < COUNT(fields); i++)
        if (!(fields[i] = strtok_r(i ? NULL : line, " ", &rest))) return false;
    const char *address = fields[ADDRESS_FIELD], *colon = strchr(address, ':');
    if (!colon) return false;
    *out = (struct tcp_entry){
        .local = {.address = parse_address(address, (size_t)(colon - address)),
                  .port = (uint16_t)strtoul(colon + 1, NULL, 16)},
        .state = (int)strtol(fields[STATE_FIELD], NULL, 16),
        .inode = strtoul(fields[INODE_FIELD], NULL, 10),
    };
    return true;
}

bool tcp_table_each(tcp_visitor *visit, void *argument) {
    static const char *const paths[] = {"/proc/net/tcp", "/proc/net/tcp6"};
    bool complete = true;
    for (size_t i = 0; i < COUNT(paths); i++) {
        char line[256];
        struct tcp_entry entry;
        FILE *table = fopen(paths[i], "re");
        complete &= table || errno == ENOENT;
        while (table && fgets(line, sizeof line, table))
            if (parse_line(line, &entry) && !visit(&entry, argument)) break;
        if (table) fclose(table);
    }
    return complete;
}
