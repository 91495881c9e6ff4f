#include "runner/receipts/store_writer.h"

#include "base/fd.h"
#include "base/os/spawn.h"
#include "base/path.h"
#include "runner/attestation/envelope.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

enum { FIRST_SYNC_MILLISECONDS = 100, SYNC_MILLISECONDS = 2000 };

static const char *path_of(const struct store_writer *writer, const char *suffix) {
    return store_path(writer->host_env, &writer->run, suffix);
}

static void sync_path(const char *path) {
    SCOPED_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0) fsync(fd);
}

/* By path, so that a fork needs no descriptor of the log, whose lock would make a dead run look alive. */
static int sync_files(void *argument) {
    const struct store_writer *writer = argument;
    sync_path(path_of(writer, EVENT_LOG_SUFFIX));
    sync_path(path_of(writer, RECEIPT_SUFFIX));
    if (writer->key) sync_path(path_of(writer, ATTESTATION_SUFFIX));
    sync_path(store_directory(writer->host_env));
    if (writer->companion) sync_path(writer->companion);
    return 0;
}

/* In a process of its own, since the loop must not wait for the disk. */
static bool start_syncer(struct store_writer *writer) {
    const struct spawn request = {
        .function = sync_files, .argument = writer, .name = "aasm-sync", .flags = SPAWN_SERVICE};
    struct error err;
    return spawn(&request, &writer->syncer, &err);
}

static void sync_later(struct store_writer *writer);

static void on_sync_due(void *owner) {
    struct store_writer *writer = owner;
    bool is_busy = writer->syncer.pid && !pidfd_has_exited(writer->syncer.pidfd);
    writer->sync_is_due = false;
    writer->has_synced = true;
    if (!is_busy) process_wait(&writer->syncer, NULL);
    if (is_busy || !start_syncer(writer)) sync_later(writer);
}

static void sync_later(struct store_writer *writer) {
    if (writer->sync_is_due) return;
    writer->sync_is_due = true;
    loop_after(writer->loop, &writer->timer, writer->has_synced ? SYNC_MILLISECONDS : FIRST_SYNC_MILLISECONDS,
               on_sync_due, writer);
}

/* After a write that failed, as on a full disk, the next one goes on where that stopped. */
static bool extend_log(struct store_writer *writer, const struct store_update *update) {
    errno = EINVAL;
    if (update->offset > writer->length) return false;
    while (writer->length < update->offset + update->log.length) {
        size_t done = writer->length - update->offset;
        ssize_t written =
            write(writer->log, (const char *)update->log.data + done, update->log.length - done);
        if (written < 0) return false;
        writer->length += (size_t)written;
    }
    return true;
}

/* The time is set by hand, because a file system's own clock is too coarse to tell which of two runs was
 * last. */
static bool replace_file(const struct store_writer *writer, const char *suffix, const char *text,
                         const struct stored *run) {
    const char *draft = store_path(writer->host_env, run, DRAFT_SUFFIX);
    SCOPED_FD file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) return false;
    if (fd_write_all(file, text, strlen(text)) &&
        futimens(file, (struct timespec[]){run->written, run->written}) == 0 &&
        (!writer->has_synced || fsync(file) == 0) && close(fd_take(&file)) == 0 &&
        rename(draft, path_of(writer, suffix)) == 0)
        return true;
    int failure = errno;
    unlink(draft);
    errno = failure;
    return false;
}

static bool create_log(struct store_writer *writer) {
    const char *path = path_of(writer, EVENT_LOG_SUFFIX);
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    writer->log = open(path, flags, 0600);
    if (writer->log < 0 && errno == ENOENT && (mkdir(path_parent(path), 0700) == 0 || errno == EEXIST))
        writer->log = open(path, flags, 0600);
    writer->length = 0;
    if (writer->log >= 0) flock(writer->log, LOCK_EX);
    return writer->is_open = writer->log >= 0;
}

static void withdraw(struct store_writer *writer) {
    int failure = errno;
    loop_cancel(&writer->timer);
    process_wait(&writer->syncer, NULL);
    unlink(path_of(writer, RECEIPT_SUFFIX));
    unlink(path_of(writer, EVENT_LOG_SUFFIX));
    fd_drop(&writer->log);
    writer->is_open = writer->sync_is_due = false;
    errno = failure;
}

static bool begin(struct store_writer *writer, const struct store_update *update) {
    writer->run = update->run;
    if (!create_log(writer)) return false;
    if (!extend_log(writer, update) || !replace_file(writer, RECEIPT_SUFFIX, update->receipt, &update->run)) {
        withdraw(writer);
        return false;
    }
    sync_later(writer);
    return true;
}

/* A run is named by when it ended. The log has both names meanwhile, so that the receipt is never without it.
 */
static void take_final_name(struct store_writer *writer, const struct stored *final) {
    const char *log = path_of(writer, EVENT_LOG_SUFFIX),
               *new_log = store_path(writer->host_env, final, EVENT_LOG_SUFFIX);
    if (text_equal(log, new_log) || (link(log, new_log) < 0 && rename(log, new_log) < 0)) return;
    if (rename(path_of(writer, RECEIPT_SUFFIX), store_path(writer->host_env, final, RECEIPT_SUFFIX)) < 0) {
        if (rename(new_log, log) == 0) unlink(new_log);
        return;
    }
    unlink(log);
    writer->run = *final;
}

static bool finish(struct store_writer *writer, const struct store_update *update) {
    struct stat status;
    loop_cancel(&writer->timer);
    /* The store may have been removed during the run. */
    if (fstat(writer->log, &status) == 0 && !status.st_nlink) {
        fd_drop(&writer->log);
        if (!create_log(writer)) return false;
    }
    if (!extend_log(writer, update) || (writer->has_synced && fsync(writer->log) < 0)) return false;
    if (!replace_file(writer, RECEIPT_SUFFIX, update->receipt, &update->run)) return false;
    take_final_name(writer, &update->run);
    return writer->is_finished = true;
}

static bool attest(const struct store_writer *writer, const struct store_update *update, struct error *err) {
    const struct attested_file subjects[SUBJECT_FILES] = {
        {store_name(&writer->run, RECEIPT_SUFFIX), {update->receipt, strlen(update->receipt)}},
        {store_name(&writer->run, EVENT_LOG_SUFFIX), update->log}};
    const char *envelope = NULL;
    if (!envelope_make(writer->key, subjects, update->predicate, &envelope, err)) return false;
    return replace_file(writer, ATTESTATION_SUFFIX, envelope, &writer->run) ||
           error_set(err, errno, "write to %s", store_directory(writer->host_env));
}

bool store_writer_apply(struct store_writer *writer, const struct store_update *update, struct error *err) {
    bool is_running = writer->is_open && !writer->is_finished, done = false;
    errno = EINVAL;
    switch ((enum update_kind)update->kind) {
    case UPDATE_BEGIN: done = !writer->is_open && begin(writer, update); break;
    case UPDATE_APPEND:
        done = is_running && extend_log(writer, update);
        if (done) sync_later(writer);
        break;
    case UPDATE_REVISE:
        done = is_running && extend_log(writer, update) &&
               replace_file(writer, RECEIPT_SUFFIX, update->receipt, &update->run);
        if (done) sync_later(writer);
        break;
    case UPDATE_FINISH: done = is_running && finish(writer, update); break;
    case UPDATE_ATTEST:
        if (writer->is_finished && writer->key) return attest(writer, update, err);
        break;
    case UPDATE_WITHDRAW:
        if (is_running) withdraw(writer);
        return true;
    }
    return done || error_set(err, errno, "write to %s", store_directory(writer->host_env));
}

void store_writer_close(struct store_writer *writer) {
    loop_cancel(&writer->timer);
    process_wait(&writer->syncer, NULL);
    if (!writer->is_open) return;
    fd_drop(&writer->log);
    writer->is_open = false;
    sync_files(writer);
}
