#include "runner/run/tool/instructions.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/tool/sources.h"

#include <fcntl.h>

#define OPENING "<aasm-sandbox>\n"
#define CLOSING "</aasm-sandbox>\n"

static const char instructions[] = OPENING
    "You are running inside aasm, a sandbox that your user has set up. It limits the files, hosts and system "
    "calls that you can use.\n"
    "If a host does not resolve or connect, or a path outside the project is missing or read-only, run `cat "
    "\"$" NOTICE_VARIABLE
    "\"`. That file lists your grants and recent refusals, each with what would lift it.\n"
    "Do not work round a refusal, as by a mirror, another tool or another path. Tell the user what you need "
    "and "
    "why, and give them the command from that file. Only they can run it. A host that they allow works at "
    "once, "
    "so then try again.\n" CLOSING;

static bool is_within(const char *name, const char *top) {
    return path_within(text_format("/%s", name), text_format("/%s", top));
}

static bool is_copied(const struct tool_copies *copies, const char *name) {
    EACH (top, &copies->read_only)
        if (is_within(name, *top)) return true;
    return false;
}

static const char *without_ours(const char *text) {
    const char *start = strstr(text, OPENING), *end = start ? strstr(start, CLOSING) : NULL;
    return end ? text_format("%.*s%s", (int)(start - text), text, end + strlen(CLOSING)) : text;
}

static const char *with_ours(const char *text) {
    text = without_ours(text);
    return text_format("%s%s%s", text, !*text || text_ends_with(text, "\n") ? "" : "\n", instructions);
}

/* Any but the last takes the place of the later ones unless it is empty, so it must stay empty. */
static bool takes_ours(const struct tool *tool, const char *const *path, const char *text) {
    return path == &tool->instructions.items[tool->instructions.count - 1] || *text_trim(text);
}

/* NULL unless it is a file of text. */
static const char *text_of(const struct tool_copy *copy) {
    if (!S_ISREG(copy->mode)) return NULL;
    return copy->content ? copy->content : sources_text(AT_FDCWD, copy->source, &(struct error){0});
}

void instructions_add_to_copies(const struct tool *tool, struct tool_copies *copies) {
    EACH (path, &tool->instructions) {
        const char *name = tool_state_name(tool, *path);
        struct tool_copy *found = NULL;
        EACH (copy, &copies->entries)
            if (text_equal(copy->name, name)) found = copy;
        const char *text = found ? text_of(found) : "";
        if (!is_copied(copies, name) || !text || !takes_ours(tool, path, text)) continue;
        if (found)
            found->content = with_ours(text);
        else
            PUSH(&copies->entries, (struct tool_copy){name, S_IFREG, NULL, instructions});
    }
}

/* NULL if it is something else than a file of text, or lies in something else than a directory. */
static const char *text_in_state(const struct tool_places *places, const char *name) {
    struct buffer content = {0};
    for (const char *above = path_parent(path_join("/", name)); above[1]; above = path_parent(above)) {
        const mode_t mode = job_dir_status(&places->project, above + 1).st_mode;
        if (mode && !S_ISDIR(mode)) return NULL;
    }
    if (!job_dir_status(&places->project, name).st_mode) return "";
    return job_dir_read(&places->project, name, &content) && strlen(buffer_text(&content)) == content.length
               ? buffer_text(&content)
               : NULL;
}

bool instructions_add_to_state(const struct tool_places *places, const struct tool_copies *copies,
                               struct error *err) {
    EACH (path, &places->tool->instructions) {
        const char *name = tool_state_name(places->tool, *path),
                   *text = is_copied(copies, name) ? NULL : text_in_state(places, name);
        if (text && takes_ours(places->tool, path, text) && !strstr(text, instructions) &&
            !job_dir_write_text(&places->project, name, with_ours(text)))
            return error_set(err, errno, "write %s/%s", places->project.path, name);
    }
    return true;
}

void instructions_add_to_home(struct file_spec *files) {
    const strings *paths = &files->tool->instructions;
    if (paths->count)
        PUSH(&files->home_files, (struct home_file){paths->items[paths->count - 1], instructions});
}

void instructions_remove(const struct tool_places *places, const char *name) {
    EACH (path, &places->tool->instructions) {
        const char *ours = tool_state_name(places->tool, *path),
                   *text = is_within(ours, name) ? text_in_state(places, ours) : NULL;
        if (text && !*without_ours(text)) (void)!job_dir_remove(&places->project, ours);
    }
}
