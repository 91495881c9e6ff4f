#include "runner/run/tool/migration.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/tool/settings_file.h"
#include "policy/tool/sources.h"
#include "runner/run/tool/login.h"
#include "runner/state.h"

#include <ctype.h>
#include <fcntl.h>
#include <json-c/json_tokener.h>
#include <json-c/linkhash.h>
#include <stdio.h>
#include <sys/sendfile.h>

enum { MAX_DEPTH = 64, MAX_HEAD_LINES = 100 };

struct migration {
    const struct tool *tool;
    const struct host_env *host_env;
    const char *project;
    const struct job_dir *old, *into;
    strings sessions; /* the names of this project's transcripts, less their extension */
};

/* Tools order sessions by their files' times. */
static bool copy_file(const struct migration *migration, const char *name, const struct stat *status) {
    SCOPED_FD from = sources_open(migration->old->fd, name);
    if (from < 0) return errno == EACCES;
    if (!job_dir_write(migration->into, name, "", 0, S_IRUSR | S_IWUSR | (status->st_mode & S_IXUSR)))
        return false;
    SCOPED_FD to = openat(migration->into->fd, name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    ssize_t sent = 1;
    while (sent > 0) sent = sendfile(to, from, NULL, 1 << 30);
    return sent == 0 && futimens(to, (struct timespec[]){status->st_atim, status->st_mtim}) == 0;
}

static bool is_login(const struct tool *tool, const char *name) {
    EACH (file, &tool->login.files)
        if (text_equal(tool_state_name(tool, *file), name)) return true;
    return false;
}

static bool copy(const struct migration *migration, const char *name, unsigned depth) {
    ARENA_SCOPE;
    const struct stat status = job_dir_status(migration->old, name);
    const char *link = job_dir_link_text(migration->old, name);
    if (is_login(migration->tool, name) || depth > MAX_DEPTH) return true;
    if (link) return job_dir_link(migration->into, name, link);
    if (!S_ISDIR(status.st_mode)) return !S_ISREG(status.st_mode) || copy_file(migration, name, &status);
    SCOPED_FD directory = job_dir_open(migration->into, name);
    const strings names = job_dir_names(migration->old, name);
    EACH (entry, &names)
        if (!copy(migration, text_format("%s/%s", name, *entry), depth + 1)) return false;
    return directory >= 0;
}

static strings matches(const struct migration *migration, const char *pattern) {
    char *dashed = text_format("%s", migration->project);
    for (char *at = dashed; *at; at++) *at = isalnum((unsigned char)*at) ? *at : '-';
    return job_dir_glob(migration->old,
                        text_replace(tool_state_name(migration->tool, pattern), "${PROJECT_DASHED}", dashed));
}

static bool copy_all(const struct migration *migration, const strings *patterns) {
    EACH (pattern, patterns) {
        const strings names = matches(migration, *pattern);
        EACH (name, &names)
            if (!copy(migration, *name, 0)) return false;
    }
    return true;
}

static bool is_in_project(const struct migration *migration, const char *directory) {
    return *directory == '/' && path_within(directory, migration->project) &&
           text_equal(state_project_of(migration->host_env, path_clean(directory)), migration->project);
}

static void close_stream(void *stream) { fclose(stream); }

/* Closed with the current arena. */
static FILE *open_lines(const struct migration *migration, const char *name) {
    SCOPED_FD file = sources_open(migration->old->fd, name);
    FILE *stream = file < 0 ? NULL : fdopen(file, "r");
    if (!stream) return NULL;
    fd_take(&file);
    arena_on_free(close_stream, stream);
    return stream;
}

/* NULL at the end. */
static const char *next_line(FILE *stream) {
    char *line = NULL;
    size_t size = 0;
    bool read = stream && getline(&line, &size, stream) > 0;
    arena_on_free(free, line);
    return read ? line : NULL;
}

static const char *field_of(const char *line, const char *key) {
    struct json_object *record = json_tokener_parse(line);
    return record ? json_text_at(json_keep(record), key) : NULL;
}

/* A transcript belongs where its session began. */
static bool began_in_project(const struct migration *migration, const char *name, const char *key) {
    ARENA_SCOPE;
    FILE *stream = open_lines(migration, name);
    const char *line = NULL, *directory = NULL;
    for (int i = 0; i < MAX_HEAD_LINES && !directory && (line = next_line(stream)); i++)
        directory = field_of(line, key);
    return directory && is_in_project(migration, directory);
}

static bool copy_transcripts(struct migration *migration, const struct keyed_files *files) {
    const strings names = matches(migration, files->pattern);
    EACH (name, &names) {
        if (!began_in_project(migration, *name, files->key)) continue;
        if (!copy(migration, *name, 0)) return false;
        const char *last = path_name(*name);
        if (*last != '.') PUSH(&migration->sessions, text_slice(last, strcspn(last, ".")));
    }
    return true;
}

static bool copy_by_session(const struct migration *migration, const char *pattern) {
    const strings names = matches(migration, pattern);
    EACH (name, &names)
        EACH (session, &migration->sessions)
            if (text_after(path_name(*name), *session) && !copy(migration, *name, 0)) return false;
    return true;
}

static bool names_ours(const struct migration *migration, const char *directory_or_session) {
    EACH (session, &migration->sessions)
        if (*directory_or_session && text_ends_with(*session, directory_or_session)) return true;
    return is_in_project(migration, directory_or_session);
}

static bool copy_logs(const struct migration *migration, const struct keyed_files *files) {
    ARENA_SCOPE;
    const strings names = matches(migration, files->pattern);
    EACH (name, &names) {
        FILE *stream = open_lines(migration, *name);
        struct buffer kept = {0};
        for (const char *line = NULL; (line = next_line(stream));) {
            const char *owner = field_of(line, files->key);
            if (owner && names_ours(migration, owner)) buffer_printf(&kept, "%s", line);
        }
        if (kept.length && !job_dir_write_text(migration->into, *name, kept.data)) return false;
    }
    return true;
}

/* At the top of a file, or one level down, a key that is a path is a project's. */
static void drop_other_projects(const struct migration *migration, struct json_object *object,
                                unsigned levels) {
    strings others = {0};
    json_object_object_foreach(object, key, value) {
        if (*key == '/' && !is_in_project(migration, key)) PUSH(&others, text_format("%s", key));
        if (levels && json_object_is_type(value, json_type_object))
            drop_other_projects(migration, value, levels - 1);
    }
    EACH (other, &others) json_object_object_del(object, *other);
}

static bool copy_settings(const struct migration *migration, const struct tool_settings *settings) {
    if (!copy_all(migration, &settings->files)) return false;
    EACH (file, &settings->writable) {
        const char *name = tool_state_name(migration->tool, *file);
        struct json_object *tree = job_dir_read_settings(migration->old, name);

        if (!tree) continue;
        const char *before = settings_format(name, tree);
        drop_other_projects(migration, tree, 1);
        const char *after = settings_format(name, tree);
        if (!text_equal(before, after) && !job_dir_write_text(migration->into, name, after)) return false;
    }
    return true;
}

static bool copy_by_project(struct migration *migration) {
    const struct tool *tool = migration->tool;
    strings seeds = {0};
    EACH (seed, &tool->seeds) PUSH(&seeds, seed->name);
    bool copied = copy_all(migration, &seeds) && copy_all(migration, &tool->user_files) &&
                  copy_all(migration, &tool->migration.shared);
    EACH (settings, &tool->settings) copied = copied && copy_settings(migration, settings);
    EACH (files, &tool->migration.transcripts) copied = copied && copy_transcripts(migration, files);
    EACH (pattern, &tool->migration.by_session) copied = copied && copy_by_session(migration, *pattern);
    EACH (files, &tool->migration.logs) copied = copied && copy_logs(migration, files);
    return copied;
}

bool migrate_project(const struct tool_places *places, const struct job_dir *old,
                     const struct job_dir *into) {
    const struct host_env *host_env = places->spec->files.host_env;
    struct migration migration = {places->tool, host_env, state_project(host_env), old, into, {0}};
    return places->tool->migration.stated ? copy_by_project(&migration)
                                          : copy_all(&migration, &places->tool->state);
}

bool migrate_login(const struct tool_places *places, const struct job_dir *old, const struct job_dir *into) {
    const struct tool *tool = places->tool;
    EACH (file, &tool->login.files) {
        struct buffer content = {0};
        if (job_dir_read(old, tool_state_name(tool, *file), &content) &&
            !job_dir_write(into, path_name(*file), buffer_text(&content), content.length, S_IRUSR | S_IWUSR))
            return false;
    }
    struct json_object *tree = tool->login.keys_file
                                   ? job_dir_read_settings(old, tool_state_name(tool, tool->login.keys_file))
                                   : NULL;
    return !tree || job_dir_write_text(
                        &places->top, login_keys_name(tool),
                        settings_format(tool->login.keys_file, settings_select(tree, &tool->login.keys)));
}
