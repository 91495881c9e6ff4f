#include "runner/run/tool/login.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/tool/settings_file.h"
#include "runner/log.h"

#include <limits.h>
#include <sys/inotify.h>

const char *login_keys_name(const struct tool *tool) {
    return text_format(TOOL_LOGIN_NAME "-keys%s", strrchr(tool->login.keys_file, '.'));
}

/* Relative, so that it leads there under any backend. */
static bool link_to_shared(const struct tool_places *places, const char *name) {
    struct buffer text = {0};
    for (size_t depth = text_split(name, '/').count; depth; depth--) buffer_printf(&text, "../");
    buffer_printf(&text, TOOL_LOGIN_NAME "/%s", path_name(name));
    return job_dir_link(&places->project, name, text.data);
}

static bool is_before(struct timespec a, struct timespec b) {
    return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

/* A file that a killed run left may be older than the shared one. */
static bool share_file(const struct tool_places *places, const char *name) {
    const struct stat own = job_dir_status(&places->project, name),
                      shared = job_dir_status(&places->login, path_name(name));
    struct buffer content = {0};
    if (S_ISREG(own.st_mode) && !is_before(own.st_mtim, shared.st_mtim) &&
        job_dir_read(&places->project, name, &content) &&
        !job_dir_write(&places->login, path_name(name), buffer_text(&content), content.length,
                       S_IRUSR | S_IWUSR))
        return false;
    return link_to_shared(places, name);
}

/* NULL if the file cannot be parsed. */
static const char *keys_in_project(const struct tool_places *places) {
    const struct tool *tool = places->tool;
    struct json_object *tree =
        job_dir_read_settings(&places->project, tool_state_name(tool, tool->login.keys_file));
    return tree ? settings_format(tool->login.keys_file, settings_select(tree, &tool->login.keys)) : NULL;
}

static bool take_shared_keys(const struct tool_places *places) {
    const struct tool *tool = places->tool;
    const char *name = tool_state_name(tool, tool->login.keys_file);
    struct json_object *shared = job_dir_read_settings(&places->top, login_keys_name(tool)),
                       *tree = job_dir_status(&places->project, name).st_mode
                                   ? job_dir_read_settings(&places->project, name)
                                   : settings_new();
    if (!shared || !tree) return true;
    struct json_object *own = settings_select(tree, &tool->login.keys);
    shared = settings_select(shared, &tool->login.keys);
    if (json_object_equal(own, shared)) return true;
    struct json_object *stale = settings_new();
    settings_overlay(stale, own, false);
    settings_subtract(tree, stale);
    settings_overlay(tree, shared, false);
    return job_dir_write_text(&places->project, name, settings_format(name, tree));
}

bool login_prepare(struct login *login, const struct tool_places *places, struct error *err) {
    const struct tool *tool = places->tool;
    *login = (struct login){.places = places, .inotify = -1};
    EACH (file, &tool->login.files) {
        mode_t shared = job_dir_status(&places->login, path_name(*file)).st_mode;
        if ((shared && !S_ISREG(shared) && !job_dir_remove(&places->login, path_name(*file))) ||
            !share_file(places, tool_state_name(tool, *file)))
            return error_set(err, errno, "share ~/%s", *file);
    }
    if (!tool->login.keys_file) return true;
    if (!take_shared_keys(places)) return error_set(err, errno, "update ~/%s", tool->login.keys_file);
    login_note_keys(login);
    return true;
}

bool login_remove_other_files(const struct tool_places *places, struct error *err) {
    strings own = {0}, names = {0};
    EACH (file, &places->tool->login.files) PUSH(&own, path_name(*file));
    if (own.count && !directory_names_at(places->login.fd, ".", SIZE_MAX, &names))
        return error_set(err, errno, "list %s", places->login.path);
    EACH (name, &names)
        if (!strings_contain(&own, *name) && !job_dir_remove(&places->login, *name))
            return error_set(err, errno, "remove %s/%s", places->login.path, *name);
    return true;
}

void login_note_keys(struct login *login) {
    if (login->places->tool->login.keys_file) login->keys = keys_in_project(login->places);
}

static void warn_unshared(const struct tool_places *places, const char *file) {
    log_line("warning: %s's login in ~/%s cannot be shared with other projects: %s", places->tool->name, file,
             strerror(errno));
}

/* To sign out, a tool removes the file. */
static void on_change(const struct tool_places *places, const char *file, uint32_t mask) {
    const char *name = tool_state_name(places->tool, file);
    mode_t mode = job_dir_status(&places->project, name).st_mode;
    bool passed_on = true;
    if (!mode && mask & IN_DELETE) passed_on = job_dir_remove(&places->login, path_name(name));
    if (S_ISREG(mode) && !(mask & IN_DELETE)) passed_on = share_file(places, name);
    if (!passed_on) warn_unshared(places, file);
}

static bool read_events(const struct login *login) {
    _Alignas(struct inotify_event) char events[16 * (sizeof(struct inotify_event) + NAME_MAX + 1)];
    ssize_t length = read(login->inotify, events, sizeof events);
    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (const void *)(events + at);
        EACH (file, &login->places->tool->login.files)
            if (event->len && text_equal(event->name, path_name(*file)))
                on_change(login->places, *file, event->mask);
        at += (ssize_t)(sizeof *event + event->len);
    }
    return length > 0;
}

static void on_readable(void *login) { read_events(login); }

void login_watch(struct login *login, struct loop *loop) {
    const struct tool_places *places = login->places;
    if (!places->tool->login.files.count) return;
    login->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    EACH (file, &places->tool->login.files) {
        SCOPED_FD directory = job_dir_parent(&places->project, tool_state_name(places->tool, *file));
        if (login->inotify < 0 ||
            inotify_add_watch(login->inotify, text_format("/proc/self/fd/%d", directory),
                              IN_MOVED_TO | IN_CLOSE_WRITE | IN_DELETE) < 0)
            log_line("warning: other runs see changes to ~/%s only when this one ends, since it cannot be "
                     "watched; "
                     "raise fs.inotify.max_user_instances",
                     *file);
    }
    loop_when_readable(loop, &login->source, login->inotify, on_readable, login);
}

void login_settle(struct login *login) {
    const struct tool_places *places = login->places;
    const struct tool *tool = places->tool;
    loop_cancel(&login->source);
    while (login->inotify >= 0 && read_events(login)) continue;
    fd_drop(&login->inotify);
    EACH (file, &tool->login.files) on_change(places, *file, 0);
    const char *keys = tool->login.keys_file ? keys_in_project(places) : NULL;
    if (keys && !(login->keys && text_equal(keys, login->keys)) &&
        !job_dir_write_text(&places->top, login_keys_name(tool), keys))
        warn_unshared(places, tool->login.keys_file);
}
