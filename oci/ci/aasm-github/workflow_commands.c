#include "oci/ci/aasm-github/workflow_commands.h"

#include "base/fd.h"

#include <ctype.h>

/* Added to a command's name, it makes one that the runner does not know. */
#define MARK "(ignored by aasm)"

enum { CHUNK_BYTES = 65536, NAME_BYTES = 16, LAST_ASCII = 0x7e, UTF16_MARK = 0xfe };

struct filter {
    bool has_started;
    bool past_indent; /* `::` starts a command only before this; `##[` does anywhere */
    bool in_name, drops_line;
    unsigned colons, hashes;
    char name[NAME_BYTES];
    size_t length;
};

/* The runner's line reader takes either. */
static bool ends_line(unsigned char byte) { return byte == '\n' || byte == '\r'; }

static bool continues_name(const struct filter *filter, unsigned char byte) {
    return isalpha(byte) || byte > LAST_ASCII ||
           (filter->length && (isdigit(byte) || byte == '-' || byte == '_'));
}

static void end_name(struct filter *filter, unsigned char next, struct buffer *out) {
    static const char *const allowed[] = {"debug", "notice", "warning", "error", "group", "endgroup", NULL};
    filter->name[filter->length] = '\0';
    if (filter->length && !ends_line(next) && words_find(allowed, filter->name) < 0) {
        buffer_add(out, MARK, strlen(MARK));
        /* What follows is a secret. */
        filter->drops_line = text_equal(filter->name, "add-mask");
    }
    filter->in_name = false;
    filter->length = 0;
}

static void find_prefix(struct filter *filter, unsigned char byte) {
    /* The runner trims Unicode's spaces too. */
    bool may_be_space = byte <= ' ' || byte > LAST_ASCII;
    filter->colons = byte == ':' && (!filter->past_indent || filter->colons == 1) ? filter->colons + 1 : 0;
    filter->in_name = filter->colons == 2 || (byte == '[' && filter->hashes == 2);
    filter->hashes = byte == '#' && filter->hashes < 2 ? filter->hashes + 1 : byte == '#' ? 2 : 0;
    filter->past_indent = !ends_line(byte) && (filter->past_indent || !may_be_space);
}

static void take(struct filter *filter, unsigned char byte, struct buffer *out) {
    /* A byte order mark would make the runner read the rest as UTF-16 or UTF-32. */
    if (!filter->has_started && (!byte || byte >= UTF16_MARK)) buffer_add(out, "\n", 1);
    filter->has_started = true;
    if (filter->in_name && !continues_name(filter, byte)) end_name(filter, byte, out);
    if (!filter->in_name)
        find_prefix(filter, byte);
    else if (filter->length < NAME_BYTES - 1)
        filter->name[filter->length++] = (char)tolower(byte);
    filter->drops_line &= !ends_line(byte);
    if (!filter->drops_line) buffer_add(out, &byte, 1);
}

bool workflow_commands_filter(int input, int output) {
    static unsigned char chunk[CHUNK_BYTES];
    struct filter filter = {0};
    struct buffer out = {0};
    for (;;) {
        ssize_t got = read(input, chunk, sizeof chunk);
        if (got <= 0) return got == 0;
        out.length = 0;
        for (ssize_t i = 0; i < got; i++) take(&filter, chunk[i], &out);
        if (!fd_write_all(output, out.data, out.length)) return false;
    }
}
