#include "backends/changes/stage/transaction.h"

#include "backends/changes/hold.h"
#include "backends/changes/stage/namespaces.h"
#include "backends/changes/stage/settle.h"
#include "backends/changes/stage/stage.h"
#include "base/fd.h"
#include "base/os/spawn.h"
#include "base/path.h"
#include "base/progress.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

struct transaction {
    struct spec *spec;
    struct change_recorder *recorder;
    struct stage stage;
    struct own_store store;
    strings excluded_on_host;
    struct process committer;
    int channel; /* between the two processes */
};

/* To aasm-commit. The first comes with the stage's mount namespace, if it has one. The others are answered
 * with the outcome. */
enum request_kind { STAGE_SHOWN, STAGE_DISCARD, STAGE_KEEP, STAGE_COMMIT };

struct stage_request {
    uint32_t kind;
    uint64_t staged;
    struct timespec staged_at;
};

/* Takes up the log where the supervisor left it. */
static bool reopen_recorder(struct change_recorder *recorder) {
    const history_entries entries = history_list(&recorder->history);
    EACH (entry, &entries) {
        if (!text_equal(entry->id, recorder->run_id)) continue;
        recorder->entry = (struct history_entry){entry->path, entry->id, HISTORY_STAGED, .undone = ""};
        recorder->lock = history_claim(entry);
        recorder->log = open(path_join(entry->path, "log"), O_RDONLY | O_CLOEXEC);
    }
    return recorder->log >= 0;
}

static int collect_after_kill(void *argument) {
    struct transaction *transaction = argument;
    struct error err;
    SCOPED_STORE(store);
    if (transaction->stage.mounts >= 0 && !namespaces_enter(transaction->stage.mounts)) return 1;
    if (!held_store_open(transaction->store.path, false, &store, &err) || !hold_catch_up(&store, &err))
        return 1;
    if (!reopen_recorder(transaction->recorder)) return 0;
    return !settle_collect(transaction->recorder, &transaction->excluded_on_host, &err) ||
           !change_recorder_close(transaction->recorder, &err);
}

static void keep_after_kill(struct transaction *transaction) {
    const struct spawn_fd mounts = {transaction->stage.mounts, transaction->stage.mounts};
    struct transaction_outcome outcome = {.staged = 1};
    struct process child;
    if (!spawn(
            &(struct spawn){
                .function = collect_after_kill, transaction, "aasm-commit", &mounts, 1, SPAWN_BLOCK_SIGNALS},
            &child, &outcome.problem))
        return;
    if (process_wait(&child, NULL) == 0) settle(transaction->spec, &transaction->store, false, &outcome);
}

static bool receive(const struct transaction *transaction, struct stage_request *out, int *fd) {
    return fd_receive(transaction->channel, out, sizeof *out, fd) == sizeof *out;
}

/* Its memory has the supervisor's secrets. */
static int serve(void *argument) {
    struct transaction *transaction = argument;
    struct recording_spec *recording = &transaction->spec->files.recording;
    struct stage_request request = {0};
    SCOPED_FD none = -1;
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || chdir("/") < 0) return 1;
    bool is_shown = receive(transaction, &request, &transaction->stage.mounts) && request.kind == STAGE_SHOWN;
    recording->stage = stage_path(&transaction->stage, recording->project);
    recording->staged_at = request.staged_at;
    if (is_shown && receive(transaction, &request, &none)) {
        struct transaction_outcome outcome = {.discarded = request.kind == STAGE_DISCARD,
                                              .staged = request.staged};
        if (!outcome.discarded)
            settle(transaction->spec, &transaction->store, request.kind == STAGE_COMMIT, &outcome);
        send(transaction->channel, &outcome, sizeof outcome, MSG_NOSIGNAL);
    } else if (is_shown && recording->transaction.reviews) {
        keep_after_kill(transaction);
    }
    fd_drop(&transaction->stage.mounts);
    stage_remove_with_log(transaction->stage.directory);
    return 0;
}

/* In a session of its own and with every signal blocked, so that what ends the supervisor leaves it to
 * finish. */
static bool start_committer(struct transaction *transaction, struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    SCOPED_FD theirs = transaction->channel = ends[1];
    const struct spawn_fd fds[] = {{theirs, theirs}, {transaction->stage.lock, transaction->stage.lock}};
    bool started = spawn(&(struct spawn){.function = serve,
                                         transaction,
                                         "aasm-commit",
                                         fds,
                                         COUNT(fds),
                                         SPAWN_SETSID | SPAWN_BLOCK_SIGNALS},
                         &transaction->committer, err);
    transaction->channel = ends[0];
    return started;
}

static void release(struct transaction *transaction) {
    fd_drop(&transaction->stage.mounts);
    fd_drop(&transaction->channel);
    if (!transaction->committer.pid || process_wait(&transaction->committer, NULL))
        stage_remove_with_log(transaction->stage.directory);
    fd_drop(&transaction->stage.lock);
}

static bool show(struct transaction *transaction, struct error *err) {
    struct spec *spec = transaction->spec;
    struct stage_request shown = {.kind = STAGE_SHOWN};
    if (!stage_show(&transaction->stage, spec, err)) return false;
    shown.staged_at = spec->files.recording.staged_at;
    return fd_send(transaction->channel, &shown, sizeof shown, transaction->stage.mounts) ||
           error_set(err, errno, "aasm-commit");
}

struct transaction *transaction_begin(struct spec *spec, struct change_recorder *recorder,
                                      struct error *err) {
    struct transaction *transaction = NEW(struct transaction);
    struct stat status;
    *transaction = (struct transaction){spec, recorder, .channel = -1};
    clock_gettime(CLOCK_REALTIME, &recorder->started);
    if (!stage_create(spec, &transaction->stage, err)) return NULL;
    EACH (path, &spec->files.recording.transaction.excluded)
        if (lstat(*path, &status) == 0) PUSH(&transaction->excluded_on_host, *path);
    transaction->store =
        (struct own_store){path_join(transaction->stage.directory, "held"), .projects = spec->files.held};
    spec->files.held = transaction->store.path;
    if (own_store_create(&transaction->store, err) && start_committer(transaction, err) &&
        show(transaction, err))
        return transaction;
    if (namespaces_use_capabilities(true)) (void)!stage_hide(&transaction->stage);
    release(transaction);
    return NULL;
}

/* With our capabilities, since the program may have made its own files unreadable. */
static bool collect(struct transaction *transaction, bool keeps, struct error *err) {
    const char *project = transaction->spec->files.recording.project;
    bool collected = namespaces_use_capabilities(true) || error_set(err, errno, "capset");
    if (keeps && !stage_is_in_place(&transaction->stage, project))
        collected = error_set(err, 0, "%s was moved or removed during the run", project);
    collected =
        collected && (!keeps || settle_collect(transaction->recorder, &transaction->excluded_on_host, err));
    if (!stage_hide(&transaction->stage) && collected) collected = error_set(err, errno, "unmount the stage");
    if (!collected) transaction->recorder->entry.changes.count = 0;
    return change_recorder_close(transaction->recorder, collected ? err : &(struct error){0}) && collected;
}

static void ask(struct transaction *transaction, enum request_kind kind, struct transaction_outcome *out) {
    const struct stage_request request = {kind, .staged = transaction->recorder->entry.changes.count};
    PROGRESS_SCOPE(kind == STAGE_COMMIT ? "applying the changes" : "closing the transaction", 0);
    bool is_sent = fd_send(transaction->channel, &request, sizeof request, -1);
    if (is_sent) progress_poll(&(struct pollfd){transaction->channel, POLLIN, 0}, 1, -1);
    if (is_sent && fd_receive_data(transaction->channel, out, sizeof *out, 0) == sizeof *out) return;
    *out = (struct transaction_outcome){.discarded = kind == STAGE_DISCARD, .staged = request.staged};
    if (out->discarded) return;
    out->refusal = REFUSAL_INTERRUPTED;
    error_set(
        &out->problem, 0,
        "aasm-commit was killed; the next aasm command here finishes what it had begun, or takes that back");
}

struct transaction_outcome transaction_end(struct transaction *transaction, enum job_result result) {
    const struct recording_spec *recording = &transaction->spec->files.recording;
    bool reviews = recording->transaction.reviews;
    enum request_kind kind = reviews || result == JOB_STOPPED ? STAGE_KEEP
                             : result == JOB_SUCCEEDED        ? STAGE_COMMIT
                                                              : STAGE_DISCARD;
    struct transaction_outcome outcome = {0};
    struct error err;
    bool is_closed = collect(transaction, kind != STAGE_DISCARD, &err) || kind == STAGE_DISCARD;
    const char *aside = is_closed ? NULL : stage_set_aside(&transaction->stage, recording->project);
    (void)!namespaces_use_capabilities(false);
    ask(transaction, is_closed ? kind : STAGE_DISCARD, &outcome);
    release(transaction);
    if (result == JOB_STOPPED && !reviews && outcome.staged && !outcome.refusal) {
        outcome.refusal = REFUSAL_INTERRUPTED;
        error_set(&outcome.problem, 0, "the program was told to stop, so its work may be unfinished");
    }
    if (is_closed) return outcome;
    outcome = (struct transaction_outcome){.refusal = REFUSAL_NOT_CLOSED};
    error_set(&outcome.problem, 0, "%s; %s", err.text,
              aside ? text_format("the files that the program wrote are in %s", aside)
                    : "its changes are lost");
    return outcome;
}
