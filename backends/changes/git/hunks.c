/* Compares texts, for a patch. */
#include "backends/changes/git/helper.h"
#include "backends/changes/objects.h"
#include "base/fd.h"
#include "base/path.h"

static bool read_side(const char *objects, const struct git_text *text, struct buffer *content, git_oid *id,
                      struct error *err) {
    const char *path = path_join(objects, text->object);
    buffer_add(content, text->literal, strlen(text->literal));
    if (*text->object && !file_read(path, MAX_OBJECT_BYTES, content))
        return error_set(err, errno, "read %s", path);
    return git_odb_hash(id, content->data, content->length, GIT_OBJECT_BLOB) == 0 ||
           libgit2_failed("hash a file", err);
}

/* Drops libgit2's header, which knows neither the file's name nor its modes. */
static struct bytes without_header(const git_buf *patch, bool is_binary) {
    const char *start = patch->size ? strstr(patch->ptr, is_binary ? "\nGIT binary patch\n" : "\n@@ ") : NULL;
    if (!start) return (struct bytes){"", 0};
    size_t length = patch->size - (size_t)(start + 1 - patch->ptr);
    return (struct bytes){text_slice(start + 1, length), length};
}

static bool describe(git_patch *patch, struct git_hunks *out) {
    git_buf text = {0};
    size_t added = 0, removed = 0;
    if (git_patch_line_stats(NULL, &added, &removed, patch) < 0 || git_patch_to_buf(&text, patch) < 0)
        return false;
    out->is_binary = (git_patch_get_delta(patch)->flags & GIT_DIFF_FLAG_BINARY) != 0;
    out->added = (uint32_t)added;
    out->removed = (uint32_t)removed;
    out->text = without_header(&text, out->is_binary);
    git_buf_dispose(&text);
    return true;
}

static bool compare(const char *objects, const struct git_text sides[2], struct git_hunks *out,
                    struct error *err) {
    ARENA_SCOPE;
    const git_diff_options options = {GIT_DIFF_OPTIONS_VERSION,
                                      .flags = GIT_DIFF_SHOW_BINARY | GIT_DIFF_INDENT_HEURISTIC,
                                      .context_lines = 3};
    struct buffer old = {0}, new = {0};
    git_oid old_id, new_id;
    git_patch *patch = NULL;
    if (!read_side(objects, &sides[0], &old, &old_id, err)) return false;
    if (!read_side(objects, &sides[1], &new, &new_id, err)) return false;
    ARENA_USE(callers_arena);
    out->old_id = text_format("%s", git_oid_tostr_s(&old_id));
    out->new_id = text_format("%s", git_oid_tostr_s(&new_id));
    bool compared = git_patch_from_buffers(&patch, old.data, old.length, NULL, new.data, new.length, NULL,
                                           &options) == 0 &&
                    describe(patch, out);
    git_patch_free(patch);
    return compared || libgit2_failed("compare two files", err);
}

bool answer_hunks(const struct git_request *request, struct buffer *out, struct error *err) {
    git_hunks_list list = {0};
    for (size_t i = 0; i + 1 < request->texts.count; i += 2) {
        struct git_hunks hunks = {0};
        if (!compare(request->objects, &request->texts.items[i], &hunks, err)) return false;
        PUSH(&list, hunks);
    }
    code_git_hunks(&(struct codec){.output = out}, &list);
    return true;
}
