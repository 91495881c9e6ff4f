#include "runner/receipts/latest.h"

#include "backends/changes/history/moved.h"
#include "base/fd.h"
#include "base/format/digest.h"
#include "base/path.h"
#include "runner/receipts/builder.h"
#include "runner/receipts/verify.h"
#include "runner/state.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#define NO_ID "none"
#define ENDED "has no receipt, which was pruned or could not be stored"

/* A note is a line with the run's id, and then, once that has ended, a line to show if it has no receipt. It
 * is padded to one sector and overwritten in place, which also works on a full disk. */
enum { NOTE_BYTES = 512, MAX_SEARCHED = 1000, ABANDONED_SECONDS = 3600 };

struct note_read {
    const char *run_id, *ending; /* NULL if absent */
};

static const char *note_path(const char *state, const char *project) {
    return text_format("%s/latest/%.32s", state, digest_hex(project));
}

const char *latest_path(const struct host_env *host_env) {
    return note_path(host_env->state, state_project(host_env));
}

static struct history project_history(const struct host_env *host_env) {
    return history_of(resolve_path(host_env->state).path, state_project(host_env));
}

void latest_follow_move(const struct host_env *host_env) {
    const struct history history = project_history(host_env);
    const char *former = history_follow_move(&history);
    if (former && access(former, F_OK) < 0)
        renameat2(AT_FDCWD, note_path(host_env->state, former), AT_FDCWD, latest_path(host_env),
                  RENAME_NOREPLACE);
}

static bool write_note(const char *path, const char *run_id, const char *ending) {
    char *note = text_format("%s\n%-*s", run_id ? run_id : NO_ID, NOTE_BYTES, ending);
    SCOPED_FD file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 && errno == ENOENT && (mkdir(path_parent(path), 0700) == 0 || errno == EEXIST))
        file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return false;
    note[NOTE_BYTES - 1] = '\n';
    /* Under RLIMIT_FSIZE the write has to fail, and not kill us. The program is to inherit the signal's
     * action. */
    sighandler_t action = signal(SIGXFSZ, SIG_IGN);
    bool written = fd_write_all(file, note, NOTE_BYTES);
    int failure = errno;
    signal(SIGXFSZ, action);
    if (!written) (void)!ftruncate(file, 0);
    errno = failure;
    return written;
}

static bool read_note(const char *path, struct note_read *out) {
    const char *text = file_text(path, NOTE_BYTES);
    const strings lines = text_split(text ? text_trim(text) : "", '\n');
    *out = (struct note_read){lines.count ? lines.items[0] : NULL, lines.count > 1 ? lines.items[1] : NULL};
    return text;
}

bool latest_note_launch(const struct host_env *host_env, const char *run_id, struct error *err) {
    const char *path = latest_path(host_env);
    return write_note(path, run_id, "") || error_set(err, errno, "write %s", path);
}

void latest_note_end(const struct host_env *host_env, const char *run_id, const char *instead) {
    const char *path = latest_path(host_env);
    struct note_read note;
    read_note(path, &note);
    if (!note.run_id || note.ending || text_equal(note.run_id, run_id ? run_id : NO_ID))
        write_note(path, run_id, instead ? text_printable(instead) : ENDED);
}

void latest_sweep(const struct host_env *host_env, time_t oldest) {
    const char *directory = path_join(host_env->state, "latest");
    strings names = {0};
    if (!directory_names(directory, SIZE_MAX, &names)) return;
    EACH (name, &names) {
        ARENA_SCOPE;
        struct stat status;
        if (stat(path_join(directory, *name), &status) == 0 && status.st_mtime < oldest - ABANDONED_SECONDS)
            unlink(path_join(directory, *name));
    }
}

/* 0.1.0 made no notes, and its logs have no start event. Its receipts have a digest of the working directory.
 */
static bool is_unnoted_run_here(const struct host_env *host_env, const struct stored *run,
                                const strings *digests) {
    ARENA_SCOPE;
    struct verification verification;
    struct error err;
    const char *path = store_path(host_env, run, RECEIPT_SUFFIX), *text = file_text(path, MAX_RECEIPT_BYTES);
    if (!text || (!strstr(text, digests->items[0]) && !strstr(text, digests->items[1]))) return false;
    return verify_receipt(path, true, &verification, &err) &&
           !strstr(buffer_text(&verification.log), START_EVENT_OPENING);
}

static bool find_unnoted(const struct host_env *host_env, struct stored *out, bool *never_ran,
                         struct error *err) {
    stored_runs runs = {0};
    strings digests = {0};
    PUSH(&digests, working_dir_digest(host_env->workdir.path));
    PUSH(&digests, working_dir_digest(state_project(host_env)));
    if (!store_list(host_env, "", MAX_SEARCHED, &runs, err)) return false;
    EACH (run, &runs) {
        *out = *run;
        if (is_unnoted_run_here(host_env, run, &digests)) return true;
    }
    *never_ran = true;
    return error_set(err, 0,
                     "%s has had no run; give a RUN_ID or a PATH, as \"aasm receipt list\" shows them",
                     state_project(host_env));
}

const char *latest_run_id(const struct host_env *host_env) {
    struct note_read note;
    return read_note(latest_path(host_env), &note) && note.run_id ? note.run_id : "";
}

strings latest_known_runs(const struct host_env *host_env) {
    strings ids = {0};
    if (!host_env->state) return ids;
    latest_follow_move(host_env);
    const struct history history = project_history(host_env);
    const history_entries entries = history_list(&history);
    EACH (entry, &entries) PUSH(&ids, entry->id);
    PUSH(&ids, latest_run_id(host_env));
    return ids;
}

uint64_t latest_time(const struct host_env *host_env) {
    struct stat status = {0};
    stat(latest_path(host_env), &status);
    return (uint64_t)status.st_mtim.tv_sec * 1000000 + (uint64_t)status.st_mtim.tv_nsec / 1000;
}

bool latest_find(const struct host_env *host_env, struct stored *out, bool *never_ran, struct error *err) {
    struct note_read note;
    *never_ran = false;
    if (!host_env->state) return store_find(host_env, NULL, out, err);
    const char *path = latest_path(host_env), *project = state_project(host_env);
    if (access(path, F_OK) < 0) latest_follow_move(host_env);
    if (!read_note(path, &note))
        return errno == ENOENT ? find_unnoted(host_env, out, never_ran, err)
                               : error_set(err, errno, "read %s", path);
    if (access(path, W_OK) < 0)
        return error_set(err, 0,
                         "%s is read-only, so a later launch could not have been noted; give a RUN_ID", path);
    if (note.run_id && store_find(host_env, note.run_id, out, err)) return true;
    return error_set(err, 0, "the latest launch in %s %s; \"aasm receipt list\" shows earlier runs", project,
                     note.ending   ? note.ending
                     : note.run_id ? "has not started its program, and may have been killed"
                                   : "could not be recorded");
}
