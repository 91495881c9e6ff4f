#include "runner/cli/commands/diff_output.h"

#include "base/screen.h"

enum { MAX_NAME_COLUMN = 50, MAX_BAR = 40, SHA256_DIGITS = 64 };

static void add_coloured(struct buffer *out, struct diff_style style, enum style colour, const char *text) {
    buffer_printf(out, "%s", screen_styled(style.colour, colour, text));
}

/* As text_printable, for a line that may hold NULs. Tabs stay. */
static const char *printable_line(const char *line, size_t length) {
    struct buffer out = {0};
    for (size_t start = 0, end = 0; start < length; start = end + 1) {
        for (end = start; end < length && line[end] && line[end] != '\t';) end++;
        buffer_printf(&out, "%s", text_printable(text_slice(line + start, end - start)));
        if (end < length) buffer_printf(&out, "%s", line[end] ? "\t" : "\\x00");
    }
    return buffer_text(&out);
}

static enum style colour_of(const char *line, bool *in_header) {
    if (text_after(line, "diff --git ")) *in_header = true;
    if (*line == '@') *in_header = false;
    if (*in_header) return STYLE_BOLD;
    return *line == '@' ? STYLE_CYAN : *line == '+' ? STYLE_GREEN : *line == '-' ? STYLE_RED : STYLE_PLAIN;
}

static void add_safely(struct buffer *out, struct diff_style style, const struct buffer *patch) {
    bool in_header = false;
    for (size_t at = 0; at < patch->length;) {
        ARENA_SCOPE;
        const char *line = patch->data + at, *end = memchr(line, '\n', patch->length - at);
        size_t length = end ? (size_t)(end - line) : patch->length - at;
        struct buffer shown = {0};
        add_coloured(&shown, style, colour_of(line, &in_header), printable_line(line, length));
        at += length + 1;
        ARENA_USE(callers_arena);
        buffer_add(out, shown.data, shown.length);
        buffer_add(out, "\n", 1);
    }
}

static void add_comment(struct buffer *out, struct diff_style style, const char *name, const char *text) {
    add_coloured(out, style, STYLE_YELLOW, text_format("# %s: %s", patch_quote("", name), text));
    buffer_add(out, "\n", 1);
}

static const char *conflict_text(const struct change *change, enum conflict conflict) {
    return text_format("conflict: %s (run %s)", conflict_reason(conflict), text_printable(change->run_id));
}

struct buffer diff_patch(const struct diff *diff, struct diff_style style) {
    struct buffer out = {0};
    EACH (summary, &diff->summaries) add_comment(&out, style, summary->name, summary->text);
    for (size_t i = 0; i < diff->changes->count; i++) {
        const struct file_patch *patch = &diff->patches[i];
        const char *remark = patch_remark(diff->changes, patch->change);
        struct buffer text = {0};
        if (diff->conflicts[i])
            add_comment(&out, style, patch->name, conflict_text(patch->change, diff->conflicts[i]));
        if (remark) add_comment(&out, style, patch->name, remark);
        patch_write(style.terminal ? &text : &out, patch, !style.terminal);
        add_safely(&out, style, &text);
    }
    return out;
}

struct counts {
    size_t added, removed;
    bool is_binary;
};

static struct counts count_lines(const struct file_patch *patch) {
    struct counts counts = {0};
    for (size_t i = 0; i < patch->part_count; i++) {
        counts.added += patch->parts[i].hunks.added;
        counts.removed += patch->parts[i].hunks.removed;
        counts.is_binary |= patch->parts[i].hunks.is_binary;
    }
    return counts;
}

static bool has_row(const struct diff *diff, size_t index) {
    const struct file_patch *patch = &diff->patches[index];
    return patch->part_count || diff->conflicts[index] || patch_remark(diff->changes, patch->change);
}

struct layout {
    int name_width;
    size_t most_lines;
};

static const char *bar(char sign, size_t lines, const struct layout *layout) {
    size_t length =
        layout->most_lines > MAX_BAR && lines ? 1 + lines * (MAX_BAR - 1) / layout->most_lines : lines;
    return memset(arena_alloc(length + 1, 1), sign, length);
}

static void add_row(struct buffer *out, const struct diff *diff, size_t index, struct diff_style style,
                    const struct layout *layout) {
    const struct file_patch *patch = &diff->patches[index];
    const struct counts counts = count_lines(patch);
    const char *remark = patch_remark(diff->changes, patch->change);
    const int digits = (int)strlen(text_format("%zu", layout->most_lines));
    buffer_printf(out, " %-*s | ", layout->name_width, patch_quote("", patch->name));
    if (counts.is_binary)
        buffer_printf(out, "Bin %ju -> %ju bytes", (uintmax_t)patch->change->before.size,
                      (uintmax_t)patch->change->after.size);
    else
        buffer_printf(out, "%*zu%s", digits, counts.added + counts.removed,
                      counts.added + counts.removed ? " " : "");
    add_coloured(out, style, STYLE_GREEN, bar('+', counts.added, layout));
    add_coloured(out, style, STYLE_RED, bar('-', counts.removed, layout));
    if (remark) buffer_printf(out, " (%s)", remark);
    if (diff->conflicts[index])
        add_coloured(out, style, STYLE_YELLOW,
                     text_format(" (conflict: %s)", conflict_reason(diff->conflicts[index])));
    buffer_add(out, "\n", 1);
}

static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

struct buffer diff_stat(const struct diff *diff, struct diff_style style) {
    struct buffer out = {0};
    struct layout layout = {0};
    strings runs = {0};
    size_t files = 0, added = 0, removed = 0;
    for (size_t i = 0; i < diff->changes->count; i++) {
        if (!has_row(diff, i)) continue;
        const struct counts counts = count_lines(&diff->patches[i]);
        int width = (int)strnlen(patch_quote("", diff->patches[i].name), MAX_NAME_COLUMN);
        if (width > layout.name_width) layout.name_width = width;
        if (counts.added + counts.removed > layout.most_lines)
            layout.most_lines = counts.added + counts.removed;
        files++, added += counts.added, removed += counts.removed;
        PUSH(&runs, diff->changes->items[i].run_id);
    }
    if (diff->summaries.count) PUSH(&runs, diff->run_id);
    strings_sort_unique(&runs);
    EACH (run, &runs) {
        buffer_printf(&out, "Run %s:\n", text_printable(*run));
        for (size_t i = 0; i < diff->changes->count; i++)
            if (text_equal(diff->changes->items[i].run_id, *run) && has_row(diff, i))
                add_row(&out, diff, i, style, &layout);
    }
    EACH (summary, &diff->summaries)
        buffer_printf(&out, " %-*s | %s\n", layout.name_width, patch_quote("", summary->name), summary->text);
    if (files)
        buffer_printf(&out, " %zu file%s changed, %zu insertion%s(+), %zu deletion%s(-)\n", files,
                      plural(files), added, plural(added), removed, plural(removed));
    return out;
}

static struct json_object *state_json(const struct file_state *state) {
    if (!state->mode) return NULL;
    struct json_object *json = json_object_new_object();
    const char *kind = S_ISREG(state->mode)   ? "file"
                       : S_ISLNK(state->mode) ? "symlink"
                       : S_ISDIR(state->mode) ? "directory"
                                              : "special";
    json_set(json, "kind", json_new_text(kind));
    json_set(json, "mode", json_new_text(text_format("%04o", state->mode & STATE_PERMISSIONS)));
    if (S_ISLNK(state->mode)) json_set(json, "link", json_new_text(state->content));
    if (!S_ISREG(state->mode)) return json;
    json_set(json, "size", json_object_new_int64((int64_t)state->size));
    json_set(json, "sha256", json_new_text(strlen(state->content) == SHA256_DIGITS ? state->content : NULL));
    return json;
}

struct json_object *change_json(const struct change *change, const char *project, enum conflict conflict) {
    struct json_object *json = json_object_new_object();
    json_set(json, "path", json_new_text(patch_name(project, change->path)));
    json_set(json, "run_id", json_new_text(change->run_id));
    json_set(json, "status", json_new_text(change_verb(change)));
    json_set(json, "conflict", json_new_text(conflict_token(conflict)));
    json_set(json, "before", state_json(&change->before));
    json_set(json, "after", state_json(&change->after));
    return json;
}

static struct json_object *list_of(struct json_object *object, const char *key) {
    return json_at(object, key) ? json_at(object, key) : json_set(object, key, json_object_new_array());
}

void diff_add_json(const struct diff *diff, const char *project, bool with_patches,
                   struct json_object *object) {
    struct json_object *all = list_of(object, "changes"), *summaries = list_of(object, "summaries");
    EACH (summary, &diff->summaries) {
        struct json_object *json = json_append(summaries, json_object_new_object());
        json_set(json, "path", json_new_text(summary->name));
        json_set(json, "text", json_new_text(summary->text));
    }
    for (size_t i = 0; i < diff->changes->count; i++) {
        const struct file_patch *patch = &diff->patches[i];
        const struct counts counts = count_lines(patch);
        struct json_object *json = json_append(all, change_json(patch->change, project, diff->conflicts[i]));
        struct buffer text = {0}, safe = {0};
        json_set(json, "binary", json_object_new_boolean(counts.is_binary));
        json_set(json, "insertions", json_object_new_int64((int64_t)counts.added));
        json_set(json, "deletions", json_object_new_int64((int64_t)counts.removed));
        if (!with_patches) continue;
        patch_write(&text, patch, false);
        add_safely(&safe, (struct diff_style){.terminal = true}, &text);
        json_set(json, "patch", json_new_exact_text(buffer_text(&safe)));
    }
}
