#include "netns/proxy/dial/hosts_file.h"

#include <ctype.h>
#include <strings.h>

/* Empty at the end of the line, and at a comment. */
static struct bytes next_word(const char **at, const char *end) {
    while (*at < end && isspace((unsigned char)**at)) ++*at;
    const char *start = *at;
    while (*at < end && !isspace((unsigned char)**at) && **at != '#') ++*at;
    return (struct bytes){start, (size_t)(*at - start)};
}

static bool read_line(const char *at, const char *end, const char *name, struct address *out) {
    char address[INET6_ADDRSTRLEN] = "";
    const struct bytes first = next_word(&at, end);
    size_t length = strlen(name);
    if (first.length >= sizeof address) return false;
    for (struct bytes word; (word = next_word(&at, end)).length;)
        if (word.length == length && strncasecmp(word.data, name, length) == 0)
            return address_parse(memcpy(address, first.data, first.length), out);
    return false;
}

bool hosts_file_next(struct bytes *text, const char *name, struct address *out) {
    while (text->length) {
        const char *line = text->data, *newline = memchr(line, '\n', text->length);
        size_t length = newline ? (size_t)(newline - line) + 1 : text->length;
        *text = (struct bytes){line + length, text->length - length};
        if (read_line(line, line + length, name, out)) return true;
    }
    return false;
}
