#include "backends/linux/file_mediator/grant_lock.h"

#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/mediator.h"
#include "base/fd.h"
#include "base/os/directory_lock.h"
#include "base/path.h"

#include <fcntl.h>
#include <poll.h>

enum { PATIENCE_SECONDS = 30 };
enum { SECOND = 1000000000, FIRST_PAUSE = 20000, LONGEST_PAUSE = 5000000 };

static VEC(struct flock) ranges;
static int file = -1;
static bool needed, prepared, held;

static bool is_guarded(const struct target *target) {
    return !target->errnum && target->path && area_of(target->path) & RULE_GUARDED;
}

bool grant_lock_begins_with(const struct call *call) {
    if (needed || call->action < ON_WRITE) return false;
    return needed = is_guarded(&call->target) || is_guarded(&call->source);
}

/* With no state directory, the supervisor sends no file. No other run can change a stage. */
static int prepare(void) {
    int received = -1;
    ARENA_SCOPE;
    VEC(struct flock) found = {0};
    const struct recording_plan *recording = &file_mediator.plan->guard.recording;
    EACH (rule, &file_mediator.plan->rules)
        if (rule->rights & RULE_GUARDED &&
            !(recording->is_staged && path_within(rule->path, recording->project)))
            PUSH(&found, directory_lock_range(rule->path));
    int errnum = client_ask(client_request(REQUEST_LOCK, "", NULL), &received)->errnum;
    if (errnum) return errnum;
    if (received >= 0 && (file = fcntl(received, F_DUPFD_CLOEXEC, 0)) < 0) return errno;
    ARENA_USE(NULL);
    EACH (range, &found) PUSH(&ranges, *range);
    prepared = true;
    return 0;
}

void grant_lock_release(void) {
    if (held) fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    held = false;
}

/* All or none, so that two runs cannot each wait for the other. A file system with no locks cannot be shared
 * safely, but one run on it is safe. */
static bool try_lock(void) {
    held = true;
    EACH (range, &ranges)
        if (fcntl(file, F_OFD_SETLK, range) < 0 && (errno == EAGAIN || errno == EACCES)) {
            grant_lock_release();
            return false;
        }
    return true;
}

/* It polls, since init must still pass on a signal, or end the sandbox. */
int grant_lock_take(const struct call *call) {
    int errnum = prepared || !needed ? 0 : prepare();
    if (errnum || held || file < 0) return errnum;
    struct timespec pause = {.tv_nsec = FIRST_PAUSE};
    for (int64_t waited = 0; !try_lock(); waited += pause.tv_nsec) {
        struct pollfd ended = {file_mediator.launch_channel, POLLIN, 0};
        if (waited > (int64_t)PATIENCE_SECONDS * SECOND)
            return admit_refuse(
                call, file_mediator.plan->workdir, &(struct judgement){0},
                "another run there is stopped, or keeps one of git's files open; resume or end it");
        if (ppoll(&ended, 1, &pause, NULL) > 0 || !notif_is_waiting(&call->notif)) return EINTR;
        if (pause.tv_nsec < LONGEST_PAUSE) pause.tv_nsec *= 2;
    }
    return 0;
}
