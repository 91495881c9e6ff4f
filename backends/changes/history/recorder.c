#include "backends/changes/history/recorder.h"

#include "backends/changes/history/content.h"
#include "backends/changes/history/replay.h"
#include "backends/changes/history/states.h"
#include "base/fd.h"
#include "base/os/resolved_path.h"
#include "base/path.h"

#include <fcntl.h>
#include <limits.h>

enum { LONG_COPY_BYTES = 4 << 20 };
/* A stage leaves the project as it was, so the old contents are kept only for aasm diff to show after that
 * changes. */
enum { MAX_STAGED_FILE_BYTES = 1 << 20, MAX_STAGED_BYTES = 32 << 20 };

struct change_recorder *recorder_for_changes(const struct spec *spec) {
    const struct recording_spec *recording = &spec->files.recording;
    struct change_recorder *recorder = NEW(struct change_recorder);
    *recorder = (struct change_recorder){recording, history_of(recording->state, recording->project),
                                         spec->invocation.identity.session_id, .lock = -1, .log = -1};
    if (recording->stage) recorder->history.identity = history_identify(recording->project);
    return recorder;
}

static bool with_cure(const struct change_recorder *recorder, struct error *err) {
    const struct error cause = *err;
    error_set(err, 0, "it could not be saved for %s (%s); make room in %s%s",
              recorder->spec->stage ? "the transaction" : "aasm undo", cause.text, recorder->history.state,
              recorder->spec->stage ? "" : ", or pass --no-undo");
    err->errnum = cause.errnum;
    return false;
}

/* What the next command needs to know of the log, if the run is killed. A stage goes with its run, so its log
 * cannot be recovered. */
static bool describe_log(const struct change_recorder *recorder) {
    const struct recording_spec *spec = recorder->spec;
    if (spec->stage) return mkdir(path_join(recorder->entry.path, "staged"), 0700) == 0 || errno == EEXIST;
    return !spec->git_directory ||
           symlink(spec->git_directory, path_join(recorder->entry.path, "git")) == 0 || errno == EEXIST;
}

int change_recorder_log(struct change_recorder *recorder, struct error *err) {
    ARENA_USE(NULL);
    if (recorder->log >= 0) return recorder->log;
    if (recorder->lock < 0)
        recorder->lock = history_create(&recorder->history, recorder->run_id, &recorder->entry, err);
    if (recorder->lock < 0) return recorder->entry.path = NULL, with_cure(recorder, err), -1;
    recorder->entry.kind = recorder->spec->stage ? HISTORY_STAGED : HISTORY_RUN;
    recorder->entry.started = recorder->started;
    const char *path = path_join(recorder->entry.path, "log");
    if (describe_log(recorder)) recorder->log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (recorder->log < 0 && !error_set(err, errno, "create %s", path)) with_cure(recorder, err);
    return recorder->log;
}

bool change_recorder_reserve(struct change_recorder *recorder, const char *path, enum save_method method,
                             uint32_t *object, bool *is_long, struct error *err) {
    const struct recording_spec *spec = recorder->spec;
    struct stat status = {0};
    *is_long = method == SAVE_UNSHARE && *object != OBJECT_NOT_KEPT;
    if (!recording_covers(spec, path) || path_has_dotdot(path))
        return error_set(err, EACCES, "it is not in the project");
    if (change_recorder_log(recorder, err) < 0 || method == SAVE_UNSHARE) return recorder->log >= 0;
    if (lstat(path, &status) < 0) return error_set(err, errno, "examine it") || with_cure(recorder, err);
    const uint64_t used = (uint64_t)status.st_blocks * S_BLKSIZE,
                   size = (uint64_t)status.st_size < used ? (uint64_t)status.st_size : used;
    if (spec->stage && (size > MAX_STAGED_FILE_BYTES || recorder->saved_bytes + size > MAX_STAGED_BYTES))
        return *object = OBJECT_NOT_KEPT, true;
    if (!spec->stage && recorder->saved_bytes + size > spec->budget) {
        error_set(
            err, 0,
            "saving it for aasm undo would take this run past %s; raise --max-undo-bytes, or pass --no-undo",
            setting_text(SETTING_UNDO_BYTES, spec->budget));
        return err->errnum = EDQUOT, false;
    }
    recorder->saved_bytes += size;
    *object = ++recorder->objects;
    *is_long = size > LONG_COPY_BYTES;
    return true;
}

bool change_recorder_save(const struct change_recorder *recorder, const char *path, enum save_method method,
                          uint32_t object, struct error *err) {
    const char *saved = history_object(&recorder->entry, text_format("%u", object)),
               *source = method == SAVE_UNSHARE ? saved : path;
    if (object == OBJECT_NOT_KEPT) return true;
    SCOPED_FD parent = open_parent(AT_FDCWD, source);
    return (parent >= 0 &&
            content_save(parent, path_name(source), saved, method == SAVE_LINK && !recorder->spec->stage)) ||
           error_set(err, errno, "copy it") || with_cure(recorder, err);
}

bool change_recorder_reserve_inherited(struct change_recorder *recorder, int fd, struct inherited_change *out,
                                       struct error *err) {
    char path[PATH_MAX] = "";
    struct stat status;
    *out = (struct inherited_change){0};
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_nlink ||
        (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY || recorder->spec->stage ||
        readlink(text_format("/proc/self/fd/%d", fd), path, sizeof path - 1) < 0 ||
        !recording_covers(recorder->spec, path))
        return true;
    *out = (struct inherited_change){text_slice(path, strlen(path)), .mark = file_mark_of(&status)};
    return change_recorder_reserve(recorder, path, SAVE_COPY, &out->object, &out->is_long, err) ||
           error_wrap(err, path);
}

static bool log_both(const struct change_recorder *recorder, struct log_record of_path,
                     enum log_kind of_inode) {
    struct buffer records = {0};
    code_log_record(&(struct codec){.output = &records}, &of_path);
    code_log_record(&(struct codec){.output = &records},
                    &(struct log_record){of_inode, .mark = of_path.mark});
    return fd_write_all(recorder->log, records.data, records.length);
}

bool change_recorder_log_inherited(const struct change_recorder *recorder,
                                   const struct inherited_change *change, struct error *err) {
    const struct log_record before = {LOG_BEFORE, change->object, change->mark, .path = change->path};
    return !change->path || log_both(recorder, before, LOG_OPENED) || error_set(err, errno, "log it") ||
           with_cure(recorder, err) || error_wrap(err, change->path);
}

/* If the path has another file by now, whoever put it there has been logged, or is the host. */
void change_recorder_release_inherited(const struct change_recorder *recorder,
                                       const struct inherited_change *change) {
    struct log_record after = {LOG_AFTER, .path = change->path};
    if (change->path && file_mark_read(AT_FDCWD, change->path, &after.mark, &after.link) &&
        after.mark.inode == change->mark.inode)
        log_both(recorder, after, LOG_CLOSED);
}

bool change_recorder_inherit(struct change_recorder *recorder, int fd, struct error *err) {
    struct inherited_change change;
    if (!change_recorder_reserve_inherited(recorder, fd, &change, err)) return false;
    if (change.path && !change_recorder_save(recorder, change.path, SAVE_COPY, change.object, err))
        return error_wrap(err, change.path);
    return change_recorder_log_inherited(recorder, &change, err);
}

bool change_recorder_collect(struct change_recorder *recorder, struct error *err) {
    const struct recording_spec *spec = recorder->spec;
    if (recorder->log < 0) return true;
    if (!replay_log(&recorder->entry, &(struct replay_request){spec->project, spec->stage, spec->staged_at},
                    err))
        return false;
    change_set *changes = &recorder->entry.changes;
    if (changes->count == 1 && change_is_refresh(changes->items)) changes->count = 0;
    return true;
}

static bool store(const struct history_entry *entry, struct error *err) {
    if (!history_propose(entry, err) || !history_adopt(entry->path, err)) return false;
    history_drop_unused_objects(entry);
    return true;
}

bool change_recorder_close(struct change_recorder *recorder, struct error *err) {
    SCOPED_FD lock = fd_take(&recorder->lock);
    const char *unchanged = text_format("%s.unchanged", recorder->history.prefix);
    fd_drop(&recorder->log);
    if (recorder->entry.path && !store(&recorder->entry, err)) return false;
    if (recorder->entry.changes.count) {
        history_prune(&recorder->history, recorder->spec->budget, recorder->entry.path);
        return true;
    }
    /* Without it, aasm undo only words its answer less well. */
    if (unlink(unchanged) == 0 || directories_make(path_parent(unchanged), 0700))
        (void)!symlink(recorder->run_id, unchanged);
    return true;
}

bool change_recorder_recover(const struct history *history, struct history_entry *entry, struct error *err) {
    entry->undone = "";
    if (access(path_join(entry->path, "log"), F_OK) == 0 &&
        access(path_join(entry->path, "staged"), F_OK) < 0)
        return replay_log(entry, &(struct replay_request){.project = history->project}, err) &&
               store(entry, err);
    history_remove(entry->path);
    return true;
}
