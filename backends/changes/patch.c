#include "backends/changes/patch.h"

#include "base/path.h"

enum { SHORT_ID = 7, FULL_ID = 40 };

static const struct file_state absent = {0};

const char *patch_name(const char *project, const char *path) {
    struct buffer name = {0};
    for (; !path_within(path, project); project = path_parent(project)) buffer_printf(&name, "../");
    const char *rest = path + strlen(project);
    buffer_printf(&name, "%s", *rest ? rest + (*rest == '/') : ".");
    return buffer_text(&name);
}

const char *patch_quote(const char *prefix, const char *name) {
    static const char special[] = "\a\b\t\n\v\f\r\"\\", letters[] = "abtnvfr\"\\";
    struct buffer out = {0};
    for (const char *at = name; *at; at++) {
        const char *found = strchr(special, *at);
        unsigned char byte = (unsigned char)*at;
        if (found)
            buffer_printf(&out, "\\%c", letters[found - special]);
        else if (byte < ' ' || byte > '~')
            buffer_printf(&out, "\\%03o", byte);
        else
            buffer_add(&out, at, 1);
    }
    const char *quote = out.length == strlen(name) ? "" : "\"";
    return text_format("%s%s%s%s", quote, prefix, buffer_text(&out), quote);
}

/* 0 for what git does not record. */
static unsigned git_mode(const struct file_state *state) {
    if (S_ISREG(state->mode)) return S_IFREG | (state->mode & S_IXUSR ? 0755 : 0644);
    return S_ISLNK(state->mode) ? S_IFLNK : 0;
}

static struct git_text text_of(const struct file_state *state) {
    return (struct git_text){S_ISREG(state->mode) ? state->content : NULL,
                             S_ISLNK(state->mode) ? state->content : NULL};
}

static void split_into_parts(struct file_patch *patch) {
    const struct file_state *old = &patch->change->before, *new = &patch->change->after;
    if (git_mode(old) && !((old->mode ^ new->mode) & S_IFMT)) {
        patch->parts[patch->part_count++] = (struct patch_part){old, .new = new};
        return;
    }
    if (git_mode(old)) patch->parts[patch->part_count++] = (struct patch_part){old, .new = &absent};
    if (git_mode(new)) patch->parts[patch->part_count++] = (struct patch_part){&absent, .new = new};
}

bool patches_make(const change_set *set, const char *project, const char *objects, struct file_patch **out,
                  struct error *err) {
    struct file_patch *patches = arena_alloc(set->count, sizeof *patches);
    git_texts texts = {0};
    git_hunks_list answers;
    for (size_t i = 0; i < set->count; i++) {
        patches[i] = (struct file_patch){&set->items[i], .name = patch_name(project, set->items[i].path)};
        split_into_parts(&patches[i]);
        for (size_t part = 0; part < patches[i].part_count; part++) {
            PUSH(&texts, text_of(patches[i].parts[part].old));
            PUSH(&texts, text_of(patches[i].parts[part].new));
        }
    }
    if (!git_client_hunks(objects, &texts, &answers, err)) return false;
    for (size_t i = 0, next = 0; i < set->count; i++)
        for (size_t part = 0; part < patches[i].part_count; part++)
            patches[i].parts[part].hunks = answers.items[next++];
    *out = patches;
    return true;
}

static void write_index_line(struct buffer *out, const struct patch_part *part, int digits) {
    static const char zeros[] = "0000000000000000000000000000000000000000";
    unsigned old = git_mode(part->old), new = git_mode(part->new);
    buffer_printf(out, "index %.*s..%.*s%s\n", digits, old ? part->hunks.old_id : zeros, digits,
                  new ? part->hunks.new_id : zeros, old == new ? text_format(" %o", old) : "");
}

static void write_part(struct buffer *out, const char *name, const struct patch_part *part,
                       bool with_binary) {
    const struct git_hunks *hunks = &part->hunks;
    const unsigned old = git_mode(part->old), new = git_mode(part->new);
    const char *a = patch_quote("a/", name), *b = patch_quote("b/", name),
               *tab = strchr(name, ' ') ? "\t" : "";
    const bool same_content = old && new &&text_equal(part->old->content, part->new->content);
    if (same_content && old == new) return;
    buffer_printf(out, "diff --git %s %s\n", a, b);
    if (!old) buffer_printf(out, "new file mode %o\n", new);
    if (!new) buffer_printf(out, "deleted file mode %o\n", old);
    if (old && new &&old != new) buffer_printf(out, "old mode %o\nnew mode %o\n", old, new);
    if (same_content) return;
    write_index_line(out, part, hunks->is_binary && with_binary ? FULL_ID : SHORT_ID);
    if (hunks->is_binary && !with_binary) {
        buffer_printf(out, "Binary files %s and %s differ\n", old ? a : "/dev/null", new ? b : "/dev/null");
        return;
    }
    if (!hunks->is_binary && hunks->text.length)
        buffer_printf(out, "--- %s%s\n+++ %s%s\n", old ? a : "/dev/null", old ? tab : "",
                      new ? b : "/dev/null", new ? tab : "");
    buffer_add(out, hunks->text.data, hunks->text.length);
}

void patch_write(struct buffer *out, const struct file_patch *patch, bool with_binary) {
    for (size_t i = 0; i < patch->part_count; i++)
        write_part(out, patch->name, &patch->parts[i], with_binary);
}

const char *patch_remark(const change_set *set, const struct change *change) {
    const struct file_state *old = &change->before, *new = &change->after;
    const unsigned from = old->mode & STATE_PERMISSIONS, to = new->mode &STATE_PERMISSIONS;
    const bool same_kind = !((old->mode ^ new->mode) & S_IFMT), is_open = !S_ISLNK(new->mode) && to & S_IWOTH;
    if (same_kind) {
        bool git_says_it = old->mode == git_mode(old) && new->mode == git_mode(new);
        return from == to || git_says_it ? NULL : text_format("mode %04o becomes %04o", from, to);
    }
    if (is_open) return text_format("new %s with mode %04o", S_ISDIR(new->mode) ? "directory" : "file", to);
    if (change_is_implied(set, change)) return NULL;
    return S_ISDIR(new->mode) ? "new directory" : S_ISDIR(old->mode) ? "deleted directory" : NULL;
}
