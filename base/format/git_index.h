/* Git's index, as gitformat-index(5) has it. */
#pragma once

#include "base/format/codec.h"

enum { SHA1_BYTES = 20, SHA256_BYTES = 32 };

struct index_entry {
    const char *name;
    struct bytes mode, content; /* the second is the object's id and the flags */
};

/* Whether git would go on to read its entries. */
bool git_index_has_header(struct bytes index, size_t hash_bytes);
/* For one that has. False if it is not well formed, or if `visit` returns false. */
bool git_index_read(struct bytes index, size_t hash_bytes,
                    bool (*visit)(const struct index_entry *entry, void *argument), void *argument);
/* A hash of what the index in that file stages, which a refresh leaves as it is. 0 if it is no index. */
uint64_t git_index_entries_hash(int directory, const char *name);
/* Whether the index at `path` has an entry whose name starts so. */
bool git_index_has_prefix(const char *path, const char *prefix);
