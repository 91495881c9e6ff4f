#include "runner/exec/redirections.h"

#include "base/fd.h"
#include "runner/attestation/signature.h"
#include "runner/run/descriptors.h"

#include <sys/wait.h>

static bool is_same_file(int fd, const struct stat *file) {
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

static bool check_one(const struct run *run, int fd, int number, strings *delegated, struct error *err) {
    if (isatty(fd))
        return error_set(err, 0,
                         "descriptor %d is a second terminal, which the program may not reach; use a pipe",
                         number);
    if (run->key && S_ISREG(run->key->file.st_mode) && is_same_file(fd, &run->key->file))
        return error_set(err, 0, "descriptor %d is the run's signing key; do not redirect it", number);
    return descriptors_check_received(&run->spec, fd, number, delegated, err);
}

bool redirections_check(const struct redirections *redirections, const struct run *run, unsigned terminal_fds,
                        strings *delegated, struct error *err) {
    for (int number = 0; number <= STDERR_FILENO; number++) {
        int fd = redirections->fds[number];
        bool is_terminal = terminal_fds & 1U << number;
        if (is_terminal ? fd >= 0 : fd < 0)
            return error_set(err, 0, "descriptor %d has to be either sent or the terminal", number);
        if (fd >= 0 && !check_one(run, fd, number, delegated, err)) return false;
    }
    return true;
}

struct copying {
    const struct redirections *redirections;
    const struct change_recorder *recorder;
};

static bool copy_all(const struct copying *copying, struct error *err) {
    for (int number = 0; number <= STDERR_FILENO; number++) {
        const struct inherited_change *saved = &copying->redirections->saved[number];
        if (saved->path &&
            !change_recorder_save(copying->recorder, saved->path, SAVE_COPY, saved->object, err))
            return error_wrap(err, saved->path);
    }
    return true;
}

/* It exits with an errno. */
static int work(void *copying) {
    struct error err;
    return copy_all(copying, &err) ? 0 : err.errnum ? err.errnum : EIO;
}

bool redirections_start_saving(struct redirections *redirections, struct change_recorder *recorder,
                               struct error *err) {
    struct copying copying = {redirections, recorder};
    struct stat output = {0};
    bool is_long = false;
    if (!recorder) return true;
    bool has_one_output = redirections->fds[STDOUT_FILENO] >= 0 &&
                          fstat(redirections->fds[STDOUT_FILENO], &output) == 0 &&
                          is_same_file(redirections->fds[STDERR_FILENO], &output);
    for (int number = 0; number <= STDERR_FILENO; number++) {
        struct inherited_change *saved = &redirections->saved[number];
        if (number == STDERR_FILENO && has_one_output && redirections->saved[STDOUT_FILENO].path) break;
        if (!change_recorder_reserve_inherited(recorder, redirections->fds[number], saved, err)) return false;
        is_long |= saved->is_long;
    }
    if (!is_long) return copy_all(&copying, err);
    return spawn(&(struct spawn){.function = work, &copying, "aasm-hold", .flags = SPAWN_SERVICE},
                 &redirections->worker, err);
}

bool redirections_finish_saving(struct redirections *redirections, struct change_recorder *recorder,
                                struct error *err) {
    int status = process_wait(&redirections->worker, NULL);
    if (status)
        return error_set(err, 0, "the redirected file could not be saved for aasm undo (%s); make room in %s",
                         strerror(WIFEXITED(status) ? WEXITSTATUS(status) : EINTR), recorder->history.state);
    for (int number = 0; number <= STDERR_FILENO; number++)
        if (!change_recorder_log_inherited(recorder, &redirections->saved[number], err)) return false;
    return true;
}

void redirections_note_end(const struct redirections *redirections, struct change_recorder *recorder) {
    for (int number = 0; number <= STDERR_FILENO; number++)
        change_recorder_release_inherited(recorder, &redirections->saved[number]);
}

void redirections_close(struct redirections *redirections) {
    process_kill(&redirections->worker);
    for (int number = 0; number <= STDERR_FILENO; number++) fd_drop(&redirections->fds[number]);
}
