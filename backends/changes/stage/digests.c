#include "backends/changes/stage/digests.h"

#include "backends/changes/history/content.h"
#include "base/fd.h"
#include "base/format/json_write.h"

#include <fcntl.h>
#include <sha2.h>
#include <stdio.h>

enum { CHUNK_BYTES = 64 << 10 };

static int compare_bytes(const void *left, const void *right) {
    return strcmp(((const struct change *)left)->path, ((const struct change *)right)->path);
}

/* "" if it cannot be read. */
static const char *digest_of_content(const char *path) {
    static uint8_t chunk[CHUNK_BYTES];
    SHA2_CTX context;
    SCOPED_FD file = content_open(AT_FDCWD, path);
    ssize_t got = 0;
    SHA256Init(&context);
    while ((got = read(file, chunk, sizeof chunk)) > 0) SHA256Update(&context, chunk, (size_t)got);
    return got < 0 ? "" : SHA256End(&context, arena_alloc(HEX_DIGEST_SIZE, 1));
}

static const char *describe(const struct history_entry *entry, const struct change *change,
                            const struct file_state *state) {
    if (S_ISLNK(state->mode)) return text_format("s%s", state->content);
    if (!S_ISREG(state->mode)) return S_ISDIR(state->mode) ? "d" : "o";
    return text_format(
        "f%s",
        digest_of_content(change->keeps_content ? change->path : history_object(entry, state->content)));
}

static const char *relative(const char *project, const char *path) {
    return text_equal(path, project) ? "." : path + strlen(project) + 1;
}

static void digest_tree(const char *project, const struct history_entry *entry, bool is_after, char *out) {
    SHA2_CTX context;
    SHA256Init(&context);
    EACH (change, &entry->changes) {
        ARENA_SCOPE;
        const struct file_state *state = is_after ? &change->after : &change->before;
        if (!state->mode) continue;
        const char *const fields[] = {relative(project, change->path), describe(entry, change, state)};
        for (size_t i = 0; i < COUNT(fields); i++)
            SHA256Update(&context, (const uint8_t *)fields[i], strlen(fields[i]) + 1);
    }
    SHA256End(&context, out);
}

static uint64_t list_changes(const char *project, const change_set *set, const char *verb,
                             struct json_object *list) {
    uint64_t count = 0;
    EACH (change, set) {
        if (!text_equal(change_verb(change), verb)) continue;
        struct json_object *pair = json_append(list, json_object_new_array());
        json_append(pair, json_new_text(verb));
        json_append(pair, json_new_exact_text(relative(project, change->path)));
        count++;
    }
    return count;
}

void digests_of_commit(const char *project, const struct history_entry *applied,
                       struct transaction_outcome *out) {
    struct history_entry sorted = {.path = applied->path};
    struct json_object *list = json_keep(json_object_new_array());
    EACH (change, &applied->changes) PUSH(&sorted.changes, *change);
    SORT(&sorted.changes, compare_bytes);
    digest_tree(project, &sorted, false, out->base_digest);
    digest_tree(project, &sorted, true, out->result_digest);
    out->added = list_changes(project, &sorted.changes, "added", list);
    out->deleted = list_changes(project, &sorted.changes, "deleted", list);
    out->modified = list_changes(project, &sorted.changes, "modified", list);
    snprintf(out->diff_digest, sizeof out->diff_digest, "%s",
             text_after(json_canonical_digest(list), "sha256:"));
}
