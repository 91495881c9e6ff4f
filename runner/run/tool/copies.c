#include "runner/run/tool/copies.h"

#include "base/fd.h"
#include "base/os/random.h"
#include "base/path.h"
#include "policy/tool/settings_file.h"
#include "policy/tool/sources.h"
#include "policy/tool/user_files.h"
#include "runner/log.h"
#include "runner/run/tool/instructions.h"

#include <fcntl.h>
#include <json-c/linkhash.h>
#include <stdio.h>

/* The record says which files and keys are the user's, as against the tool's own. */
static const char *record_name(const struct tool_places *places) {
    return text_format("%s.json", path_name(places->project.path));
}

/* Empty if there is none. */
static const char *seed_of(const struct tool *tool, const char *name) {
    EACH (seed, &tool->seeds)
        if (text_equal(tool_state_name(tool, seed->name), name)) return seed->content;
    return "";
}

static bool is_seed(const struct tool_places *places, const char *name) {
    struct buffer content = {0};
    return job_dir_read(&places->project, name, &content) &&
           text_equal(buffer_text(&content), seed_of(places->tool, name));
}

/* Moves what the project's state had under a name to where no job sees it. */
static bool set_aside(const struct tool_places *places, const char *name, const char *why) {
    const char *random = random_hex(8);
    SCOPED_FD parent = job_dir_parent(&places->project, name);
    if (parent < 0 || !random) return false;
    instructions_remove(places, name);
    const struct stat status = job_dir_status(&places->project, name);
    if (!status.st_mode || is_seed(places, name)) return job_dir_remove(&places->project, name);
    if (unlinkat(parent, path_name(name), AT_REMOVEDIR) == 0) return true;
    const char *kept =
        text_format("%s.replaced/%s-%s", path_name(places->project.path), random, path_name(name));
    SCOPED_FD movable = S_ISDIR(status.st_mode) ? job_dir_open(&places->project, name) : -1;
    SCOPED_FD store = job_dir_parent(&places->top, kept);
    if (store < 0 || renameat(parent, path_name(name), store, path_name(kept)) < 0) return false;
    log_line("warning: the sandbox's own %s %s; it is kept as %s/%s", name, why, places->top.path, kept);
    return true;
}

/* A rename would detach the read-only mount that another run has on the file. */
static bool overwrite(const struct job_dir *dir, const char *name, const struct buffer *content,
                      mode_t mode) {
    SCOPED_FD parent = job_dir_parent(dir, name);
    SCOPED_FD file = openat(parent, path_name(name), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    return file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
           fd_write_all(file, buffer_text(content), content->length) &&
           ftruncate(file, (off_t)content->length) == 0 && fchmod(file, mode) == 0;
}

static bool read_whole(int directory, const char *path, struct buffer *out) {
    SCOPED_FD file = sources_open(directory, path);
    return file >= 0 && fd_read_all(file, MAX_USER_FILE_BYTES, out);
}

static bool update_file(const struct job_dir *dir, const struct tool_copy *copy) {
    ARENA_SCOPE;
    const struct stat status = job_dir_status(dir, copy->name);
    mode_t mode = S_IRUSR | S_IWUSR | (copy->mode & S_IXUSR);
    struct buffer wanted = {0}, present = {0};
    if (copy->content) buffer_add(&wanted, copy->content, strlen(copy->content));
    if (!copy->content && !read_whole(AT_FDCWD, copy->source, &wanted)) return false;
    /* Through a second name, a job could write it. */
    if (status.st_mode == (S_IFREG | mode) && status.st_nlink == 1 &&
        (size_t)status.st_size == wanted.length && read_whole(dir->fd, copy->name, &present) &&
        present.length == wanted.length &&
        memcmp(buffer_text(&present), buffer_text(&wanted), wanted.length) == 0)
        return true;
    return overwrite(dir, copy->name, &wanted, mode) ||
           job_dir_write(dir, copy->name, buffer_text(&wanted), wanted.length, mode);
}

static int compare_texts(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool update_directory(const struct job_dir *dir, const char *name, const strings *planned) {
    SCOPED_FD directory = job_dir_open(dir, name);
    const strings present = job_dir_names(dir, name);
    EACH (entry, &present) {
        const char *inner = text_format("%s/%s", name, *entry);
        if (!bsearch((const void *)&inner, (const void *)planned->items, planned->count, sizeof inner,
                     compare_texts) &&
            !job_dir_remove(dir, inner))
            return false;
    }
    return directory >= 0;
}

static bool update_entries(const struct job_dir *dir, const struct tool_copies *copies, struct error *err) {
    strings planned = {0};
    EACH (copy, &copies->entries) PUSH(&planned, copy->name);
    if (!planned.count) return true;
    SORT(&planned, compare_texts);
    EACH (copy, &copies->entries) {
        bool updated = S_ISDIR(copy->mode)   ? update_directory(dir, copy->name, &planned)
                       : S_ISLNK(copy->mode) ? job_dir_link(dir, copy->name, copy->source)
                                             : update_file(dir, copy);
        if (!updated) return error_set(err, errno, "copy %s", copy->source ? copy->source : copy->name);
    }
    return true;
}

static bool update_read_only(const struct tool_places *places, struct tool_copies *copies,
                             struct json_object *record, bool is_alone, struct error *err) {
    strings earlier = {0};
    EACH_JSON (name, json_at(record, "read_only")) PUSH(&earlier, json_object_get_string(name));
    EACH (name, &copies->read_only)
        if (!strings_contain(&earlier, *name) && !set_aside(places, *name, "gives way to yours"))
            return error_set(err, errno, "move %s aside", *name);
    EACH (name, &earlier) {
        if (strings_contain(&copies->read_only, *name)) continue;
        if (!is_alone && job_dir_status(&places->project, *name).st_mode)
            PUSH(&copies->read_only, *name);
        else if (!job_dir_remove(&places->project, *name))
            return error_set(err, errno, "remove %s", *name);
    }
    return update_entries(&places->project, copies, err);
}

/* Takes out the keys that were set last time, so that one which the user has removed goes. */
static bool merge(const struct tool_places *places, const char *name, const char *earlier,
                  const char *wanted) {
    struct json_object *tree = job_dir_read_settings(&places->project, name);
    struct error err;
    if (!tree && !set_aside(places, name, "cannot be parsed")) return false;
    const char *before = tree ? settings_format(name, tree) : "";
    if (!tree) tree = settings_parse(name, seed_of(places->tool, name), &err);
    struct json_object *old = settings_parse(name, earlier ? earlier : "", &err),
                       *new = settings_parse(name, wanted, &err);
    errno = EINVAL;
    if (!tree || !new) return false;
    if (old && !(earlier && text_equal(earlier, wanted))) settings_subtract(tree, old);
    settings_overlay(tree, new, false);
    const char *after = settings_format(name, tree);
    return text_equal(before, after) || job_dir_write_text(&places->project, name, after);
}

static bool update_merged(const struct tool_places *places, struct json_object *earlier,
                          struct json_object *wanted, struct error *err) {
    json_object_object_foreach(wanted, name, text) {
        if (!merge(places, name, json_object_get_string(json_object_object_get(earlier, name)),
                   json_object_get_string(text)))
            return error_set(err, errno, "update %s", name);
    }
    if (!json_object_is_type(earlier, json_type_object)) return true;
    json_object_object_foreach(earlier, old_name, old_text) {
        if (!json_object_object_get(wanted, old_name) &&
            !merge(places, old_name, json_object_get_string(old_text), ""))
            return error_set(err, errno, "update %s", old_name);
    }
    return true;
}

bool copies_update(const struct tool_places *places, struct tool_copies *copies, bool is_alone,
                   struct error *err) {
    const char *name = record_name(places);
    struct json_object *earlier = job_dir_read_settings(&places->top, name), *record = settings_new(),
                       *merged = json_set(record, "merged", json_object_new_object());
    if (!is_alone && earlier && !json_is(earlier, "permissions", copies->permissions))
        return error_set(
            err, 0,
            "it is running in this project under a policy with other tools or filesystem.settings, "
            "and both runs would read one file; end that run, or use the same policy");
    EACH (file, &copies->merged) json_set(merged, file->name, json_new_exact_text(file->content));
    if (!update_read_only(places, copies, earlier, is_alone, err) ||
        !update_merged(places, json_at(earlier, "merged"), merged, err))
        return false;
    json_set(record, "read_only", json_new_exact_texts(&copies->read_only));
    json_set(record, "permissions", json_new_exact_text(copies->permissions));
    return json_object_equal(earlier, record) ||
           job_dir_write_text(&places->top, name, settings_format(name, record)) ||
           error_set(err, errno, "write %s/%s", places->top.path, name);
}
