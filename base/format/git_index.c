#include "base/format/git_index.h"

#include "base/fd.h"

#include <fcntl.h>

enum {
    HEADER_BYTES = 12,
    MODE_AT = 24,
    STAT_BYTES = 40,
    NAME_MASK = 0xfff,
    EXTENDED_FLAG = 0x4000,
    EXTENSION_HEADER_BYTES = 8,
    PADDING = 8,
    MAX_NAME_BYTES = 1 << 16,
    MAX_INDEX_BYTES = 1 << 30
};

struct reader {
    const unsigned char *data;
    size_t at, end, hash_bytes;
    uint32_t version;
    struct buffer name;
    /* Where each entry starts; the top bit says that its name needs the one before. */
    VEC(uint32_t) starts;
};

static const uint32_t NEEDS_PREVIOUS = 1U << 31;

static uint32_t number_at(const struct reader *reader, size_t at) {
    const unsigned char *bytes = reader->data + at;
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

/* Version 4 gives how many bytes to drop from the previous name, in the encoding of an offset in a pack. */
static bool drop_from_name(struct reader *reader) {
    size_t dropped = 0;
    for (bool more = true, first = true; more; first = false) {
        if (reader->at == reader->end || dropped > MAX_NAME_BYTES) return false;
        more = reader->data[reader->at] & 0x80;
        dropped = (dropped + !first) << 7 | (reader->data[reader->at++] & 0x7f);
    }
    if (dropped > reader->name.length) return false;
    reader->name.length -= dropped;
    return true;
}

/* Git takes the name's length from the flags, so that has to agree with where the name ends. */
static bool read_entry(struct reader *reader, struct index_entry *out) {
    size_t start = reader->at, flags_at = start + STAT_BYTES + reader->hash_bytes;
    if (flags_at + 4 > reader->end) return false;
    uint32_t flags = number_at(reader, flags_at) >> 16;
    reader->at = flags_at + (flags & EXTENDED_FLAG ? 4 : 2);
    out->mode = (struct bytes){reader->data + start + MODE_AT, sizeof(uint32_t)};
    out->content = (struct bytes){reader->data + start + STAT_BYTES, reader->at - start - STAT_BYTES};
    if (reader->version < 4) reader->name.length = 0;
    if (reader->version == 4 && !drop_from_name(reader)) return false;
    PUSH(&reader->starts, (uint32_t)start | (reader->name.length ? NEEDS_PREVIOUS : 0));
    const unsigned char *name = reader->data + reader->at,
                        *end = memchr(name, '\0', reader->end - reader->at);
    if (!end) return false;
    buffer_add(&reader->name, name, (size_t)(end - name));
    out->name = reader->name.data;
    reader->at += (size_t)(end - name) + 1;
    if (reader->version < 4) reader->at = start + (reader->at - start + PADDING - 1) / PADDING * PADDING;
    size_t length = reader->name.length;
    return reader->at <= reader->end && length <= MAX_NAME_BYTES &&
           (flags & NAME_MASK) == (length < NAME_MASK ? length : NAME_MASK);
}

/* With IEOT, git reads the entries from the offsets that it lists, in place of those that were checked. */
static bool offset_table_agrees(const struct reader *reader, size_t at, size_t size) {
    size_t entry = 0;
    if (size < 4 || (size - 4) % 8) return false;
    for (size_t block = at + 4; block < at + size; entry += number_at(reader, block + 4), block += 8)
        if (entry >= reader->starts.count || reader->starts.items[entry] != number_at(reader, block) ||
            reader->starts.items[entry] & NEEDS_PREVIOUS)
            return false;
    return entry == reader->starts.count;
}

/* Git looks for EOIE at a fixed distance from the end, and for the other extensions where that points. */
static bool extensions_agree(struct reader *reader) {
    size_t last_bytes = EXTENSION_HEADER_BYTES + 4 + reader->hash_bytes, last = reader->end - last_bytes;
    if (reader->end >= HEADER_BYTES + last_bytes && memcmp(reader->data + last, "EOIE", 4) == 0 &&
        number_at(reader, last + EXTENSION_HEADER_BYTES) != reader->at)
        return false;
    while (reader->end - reader->at >= EXTENSION_HEADER_BYTES) {
        size_t body = reader->at + EXTENSION_HEADER_BYTES, size = number_at(reader, reader->at + 4);
        if (size > reader->end - body) return false;
        if (memcmp(reader->data + reader->at, "IEOT", 4) == 0 && !offset_table_agrees(reader, body, size))
            return false;
        reader->at = body + size;
    }
    return reader->at == reader->end;
}

bool git_index_has_header(struct bytes index, size_t hash_bytes) {
    return index.length >= HEADER_BYTES + hash_bytes && memcmp(index.data, "DIRC", 4) == 0;
}

bool git_index_read(struct bytes index, size_t hash_bytes,
                    bool (*visit)(const struct index_entry *entry, void *argument), void *argument) {
    struct reader reader = {index.data, HEADER_BYTES, index.length - hash_bytes, hash_bytes, 0, {0}, {0}};
    struct index_entry entry;
    reader.version = number_at(&reader, 4);
    if (reader.version < 2 || reader.version > 4 || index.length >= NEEDS_PREVIOUS) return false;
    for (uint32_t left = number_at(&reader, 8); left; left--)
        if (!read_entry(&reader, &entry) || !visit(&entry, argument)) return false;
    return extensions_agree(&reader);
}

/* FNV-1a. */
static bool hash_entry(const struct index_entry *entry, void *argument) {
    const struct bytes parts[] = {entry->mode, entry->content, {entry->name, strlen(entry->name) + 1}};
    uint64_t *hash = argument;
    for (size_t part = 0; part < COUNT(parts); part++)
        for (size_t i = 0; i < parts[part].length; i++)
            *hash = (*hash ^ ((const uint8_t *)parts[part].data)[i]) * UINT64_C(0x100000001b3);
    return true;
}

static struct bytes read_file(int directory, const char *name) {
    struct buffer content = {0};
    SCOPED_FD fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || !fd_read_all(fd, MAX_INDEX_BYTES, &content)) return (struct bytes){0};
    return (struct bytes){content.data, content.length};
}

static const size_t hash_sizes[] = {SHA1_BYTES, SHA256_BYTES};

uint64_t git_index_entries_hash(int directory, const char *name) {
    ARENA_SCOPE;
    const struct bytes index = read_file(directory, name);
    for (size_t i = 0; i < COUNT(hash_sizes); i++) {
        uint64_t hash = UINT64_C(0xcbf29ce484222325);
        if (git_index_has_header(index, hash_sizes[i]) &&
            git_index_read(index, hash_sizes[i], hash_entry, &hash))
            return hash | 1;
    }
    return 0;
}

struct prefix_search {
    const char *prefix;
    bool found;
};

static bool find_prefix(const struct index_entry *entry, void *argument) {
    struct prefix_search *search = argument;
    search->found = text_after(entry->name, search->prefix) != NULL;
    return !search->found;
}

bool git_index_has_prefix(const char *path, const char *prefix) {
    ARENA_SCOPE;
    const struct bytes index = read_file(AT_FDCWD, path);
    struct prefix_search search = {prefix, false};
    for (size_t i = 0; i < COUNT(hash_sizes) && !search.found; i++)
        if (git_index_has_header(index, hash_sizes[i]))
            git_index_read(index, hash_sizes[i], find_prefix, &search);
    return search.found;
}
