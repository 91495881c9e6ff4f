#include "runner/run/tool_state.h"

#include "base/fd.h"
#include "base/os/random.h"
#include "base/os/remove.h"
#include "base/path.h"
#include "runner/log.h"
#include "runner/run/tool/copies.h"
#include "runner/run/tool/instructions.h"
#include "runner/run/tool/login.h"
#include "runner/run/tool/login_broker.h"
#include "runner/run/tool/migration.h"
#include "runner/state.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#define NO_STATE_DIRECTORY "the state directory cannot be used; set AASM_STATE_DIR"
#define NO_CACHE                                                                                             \
    "the policy keeps no cache; filesystem.cache has to be \"workspace\" in every document that limits "     \
    "writing"

/* Not ".lock": a tool that sees the real path takes that name for its own lock on the directory. */
#define IN_USE_SUFFIX ".in-use"

struct tool_state {
    struct tool_places places;
    struct login login;
    bool is_temporary;
    int in_use, login_in_use; /* locked for as long as the run lasts */
};

typedef bool migrator(const struct tool_places *places, const struct job_dir *old,
                      const struct job_dir *into);

/* Returns a descriptor that holds the lock, or -1. */
static int lock_directory(const char *path, int operation) {
    SCOPED_FD directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return directory >= 0 && TEMP_FAILURE_RETRY(flock(directory, operation)) == 0 ? fd_take(&directory) : -1;
}

/* It appears whole or not at all, so a migration that fails is tried again. */
static bool migrate(const struct tool_places *places, const char *name, const char *from, migrator *fill) {
    static const char draft[] = "draft";
    SCOPED_FD old = fd_open_exact(AT_FDCWD, from);
    if (old < 0) return errno == ENOENT;
    if (!job_dir_remove(&places->top, draft)) return false;
    SCOPED_FD into = job_dir_open(&places->top, draft);
    const struct account *account = places->top.account;
    if (into < 0 ||
        !fill(places, &(struct job_dir){old, from, account}, &(struct job_dir){into, draft, account}))
        return false;
    return renameat(places->top.fd, draft, places->top.fd, name) == 0;
}

static bool open_part(const struct run *run, const char *name, migrator *fill, struct job_dir *out,
                      struct error *err) {
    const struct tool_places *places = &run->tool_state->places;
    const char *path = path_join(places->top.path, name),
               *old = state_shared_tool_path(&run->options->host_env, places->top.account, places->tool);
    if (!run->tool_state->is_temporary && !job_dir_status(&places->top, name).st_mode &&
        !migrate(places, name, old, fill))
        return error_set(err, errno, "copy from %s", old);
    *out = (struct job_dir){job_dir_open(&places->top, name), path, places->top.account};
    return out->fd >= 0 || error_set(err, errno, "create %s", path);
}

/* A seed that exists stays, since the tool may have edited it. */
static bool add_directories_and_seeds(const struct tool_places *places, struct error *err) {
    const struct tool *tool = places->tool;
    EACH (path, &tool->state) {
        SCOPED_FD directory = job_dir_open(&places->project, tool_state_name(tool, *path));
        if (directory < 0) return error_set(err, errno, "create ~/%s in %s", *path, places->project.path);
    }
    EACH (seed, &tool->seeds) {
        const char *name = tool_state_name(tool, seed->name);
        if (!job_dir_status(&places->project, name).st_mode &&
            !job_dir_write_text(&places->project, name, seed->content))
            return error_set(err, errno, "create %s/%s", places->project.path, name);
    }
    return true;
}

/* A job can lock what it sees, so the lock is on a directory beside the state. Launches take turns here. */
static bool claim(const struct job_dir *part, int *in_use, bool *is_alone, struct error *err) {
    const char *path = text_format("%s" IN_USE_SUFFIX, part->path);
    if (!directories_make(path, 0700)) return error_set(err, errno, "create %s", path);
    *in_use = lock_directory(path, LOCK_EX | LOCK_NB);
    *is_alone = *in_use >= 0;
    fd_drop(in_use);
    *in_use = lock_directory(path, LOCK_SH);
    return *in_use >= 0 || error_set(err, errno, "lock %s", path);
}

static bool set_up(struct run *run, const char *path, struct error *err) {
    struct tool_state *state = run->tool_state;
    struct tool_places *places = &state->places;
    const char *top = path_parent(path);
    bool is_alone = false, is_only_run = false;
    if (!directories_make(top, 0700)) return error_set(err, errno, "create %s", top);
    places->top = (struct job_dir){fd_open_exact(AT_FDCWD, top), top, &run->spec.invocation.account};
    if (!open_part(run, TOOL_LOGIN_NAME, migrate_login, &places->login, err) ||
        !open_part(run, path_name(path), migrate_project, &places->project, err) ||
        !claim(&places->project, &state->in_use, &is_alone, err) ||
        !claim(&places->login, &state->login_in_use, &is_only_run, err))
        return false;
    if (is_only_run && !login_remove_other_files(places, err)) return false;
    struct tool_copies *copies = &run->spec.files.tool_copies;
    instructions_add_to_copies(places->tool, copies);
    return copies_update(places, copies, is_alone, err) && instructions_add_to_state(places, copies, err) &&
           add_directories_and_seeds(places, err) && login_prepare(&state->login, places, err);
}

/* Removes those of runs that were killed or refused, and names a new one. */
static const char *temporary_state(const char *directory) {
    const char *random = random_hex(12);
    strings names = {0};
    if (directory_names(directory, SIZE_MAX, &names))
        EACH (name, &names) {
            const char *top = path_join(directory, *name);
            SCOPED_FD unused = lock_directory(path_join(top, "state" IN_USE_SUFFIX), LOCK_EX | LOCK_NB);
            if (unused >= 0 || errno == ENOENT) remove_tree(AT_FDCWD, top);
        }
    return random ? text_format("%s/%s/state", directory, random) : NULL;
}

static bool create(struct run *run, struct error *err) {
    struct file_spec *files = &run->spec.files;
    const char *path = state_paths(&run->options->host_env, &run->spec.invocation.account, files->tool)
                           .tool_state,
               *top = path_parent(path);
    SCOPED_FD turn = directories_make(top, 0700) ? lock_directory(top, LOCK_EX) : -1;
    if (turn < 0) return error_set(err, errno, "create %s", top);
    run->tool_state = NEW(struct tool_state);
    *run->tool_state = (struct tool_state){.places = {.spec = &run->spec, .tool = files->tool},
                                           .is_temporary = !files->tool_state};
    if (run->tool_state->is_temporary && !(path = temporary_state(path_join(top, "temporary"))))
        return error_set(err, errno, "getrandom");
    files->tool_state = path;
    return set_up(run, path, err);
}

static void note_impermanence(struct run *run, const char *why) {
    const char *gap = text_format("%s's state does not persist: %s", run->spec.files.tool->name, why);
    notes_add(&run->spec.gaps, DOMAIN_WRITE, "%s", gap);
    if (!run->options->quiet) log_line("warning: %s", gap);
}

bool tool_state_prepare(struct run *run) {
    struct file_spec *files = &run->spec.files;
    struct error err = {.text = NO_STATE_DIRECTORY};
    if (!files->tool || !files->tool->state.count || run->options->isolation == ISOLATION_NONE) return true;
    bool has_copies = files->tool_copies.entries.count || files->tool_copies.merged.count;
    if (!files->tool_state)
        note_impermanence(run, run->options->host_env.state ? NO_CACHE : NO_STATE_DIRECTORY);
    if (files->tool->login.oauth) run->login_broker = login_broker_plan(run);
    if (run->options->dry_run) return true;
    bool needs_state = has_copies || (run->login_broker && !run->login_broker->obstacle);
    if (run->has_state && (files->tool_state || needs_state) && create(run, &err)) return true;
    if (needs_state || run->tool_state)
        return run_refuse(run, REASON_SETUP,
                          text_format("cannot give %s its settings: %s", files->tool->name, err.text));
    /* With no state of its own, the tool starts afresh in the private home. */
    if (files->tool_state) note_impermanence(run, err.text);
    files->tool_state = NULL;
    EACH (seed, &files->tool->seeds) PUSH(&files->home_files, *seed);
    instructions_add_to_home(files);
    return true;
}

bool tool_state_follow_plan(struct run *run, const struct plan *plan) {
    struct tool_state *state = run->tool_state;
    struct error err;
    if (!state || !run->login_broker) return true;
    SCOPED_FD turn = lock_directory(state->places.top.path, LOCK_EX);
    if (turn < 0 ? !error_set(&err, errno, "lock %s", state->places.top.path)
                 : !login_broker_prepare(run->login_broker, &run->spec, plan, &state->places, &err))
        return run_refuse(run, REASON_SETUP,
                          text_format("cannot broker %s's login: %s", state->places.tool->name, err.text));
    login_note_keys(&state->login);
    return true;
}

void tool_state_attach(struct run *run, struct loop *loop) {
    if (run->tool_state) login_watch(&run->tool_state->login, loop);
}

void tool_state_detach(struct run *run, const struct run_end *end, const struct event_sink *sink) {
    struct tool_state *state = run->tool_state;
    if (!state) return;
    login_settle(&state->login);
    if (run->login_broker && end->start.result == START_RUNNING)
        login_broker_settle(run->login_broker, &state->places, sink);
    if (state->is_temporary && end->start.result != START_SETUP_FAILED)
        remove_tree(AT_FDCWD, state->places.top.path);
}
