#include "runner/run/changes.h"

#include "backends/changes/history/journal.h"
#include "backends/changes/history/recorder.h"
#include "backends/changes/stage/stage.h"
#include "backends/changes/tally.h"
#include "base/fd.h"
#include "base/path.h"
#include "runner/log.h"
#include "runner/state.h"

bool run_changes_recover(struct run *run) {
    const struct host_env *host_env = &run->options->host_env;
    struct recovery recovery = {0};
    struct error err;
    if (!run->has_state) return true;
    const struct history history = history_of(host_env->state, state_project(host_env));
    stages_remove_abandoned(host_env->state);
    if (!journal_exists(&history)) return true;
    SCOPED_FD lock = history_lock(&history, &err);
    bool recovered = lock >= 0 && journal_recover(&history, &recovery, &err);
    EACH (note, &recovery.notes) log_line("%s", *note);
    return recovered || run_refuse(run, REASON_SETUP, err.text);
}

bool run_changes_begin(struct run *run) {
    const struct capability *undo = &run->report.candidate->capabilities.controls[CONTROL_UNDO];
    const struct invocation *invocation = &run->spec.invocation;
    struct error err;
    if (!run->spec.files.recording.project) return true;
    if (undo->support == SUPPORT_NONE) {
        if (!spec_requirement(&run->spec, CONTROL_UNDO))
            log_line("warning: this run cannot be undone: %s", undo->reason);
        return true;
    }
    if (run->options->dry_run || (run->services.changes = run->changes)) return true;
    run->services.changes = run->changes = recorder_for_changes(&run->spec);
    bool saved = true;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        saved = saved && change_recorder_inherit(run->changes, fd, &err);
    EACH (fd, &invocation->kept_fds) saved = saved && change_recorder_inherit(run->changes, *fd, &err);
    return saved || run_refuse(run, REASON_SETUP, err.text);
}

void run_changes_collect(struct run *run) {
    struct error err;
    if (!run->changes || change_recorder_collect(run->changes, &err)) return;
    log_line("error: the run's changes could not be listed, which aasm undo will try again: %s", err.text);
    run->changes = NULL;
}

const char *run_changes_left_out(const struct spec *spec) {
    strings paths = {0};
    EACH (grant, &spec->files.write)
        if ((!grant->implicit || strings_contain(&spec->files.git->directories, grant->text)) &&
            S_ISDIR(grant->place->mode) && !recording_covers(&spec->files.recording, grant->text))
            PUSH(&paths, grant->text);
    return paths.count ? text_format(", which leaves out %s", strings_join(&paths, ", ")) : "";
}

void run_changes_tell(const struct run *run) {
    if (!run->changes || !run->changes->entry.changes.count || run->options->quiet) return;
    log_line("changed %s; to see that: aasm diff; to take it back: aasm undo%s",
             tally_of_run(&run->changes->entry.changes), run_changes_left_out(&run->spec));
}

void run_changes_close(struct run *run) {
    struct stat ours;
    struct error err;
    if (!run->changes) return;
    EACH (change, &run->changes->entry.changes) {
        struct file_state *after = &change->after;
        if (change == run->changes->entry.changes.items &&
            (fstat(STDERR_FILENO, &ours) < 0 || !S_ISREG(ours.st_mode)))
            break;
        if (after->identity.inode != ours.st_ino || !S_ISREG(after->mode) || change->keeps_content) continue;
        after->size = (uint64_t)ours.st_size;
        after->content = "";
        after->modified = ours.st_mtim;
    }
    if (!change_recorder_close(run->changes, &err))
        log_line("error: the run's changes could not be stored, which aasm undo will try again: %s",
                 err.text);
}
