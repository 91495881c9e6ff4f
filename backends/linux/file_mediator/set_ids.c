#include "backends/linux/file_mediator/set_ids.h"

#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/identity.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/tracee.h"
#include "base/fd.h"
#include "base/os/proc.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/wait.h>

/* A thread with mixed ids cannot be attached to, so it stays traced until they are the same again. */
struct mixed_thread {
    pid_t id;
    int memory;
};

static VEC(struct mixed_thread) mixed;

int set_ids_memory(pid_t thread) {
    EACH (entry, &mixed)
        if (entry->id == thread) return entry->memory;
    return -1;
}

static void forget(pid_t thread) {
    EACH (entry, &mixed) {
        if (entry->id != thread) continue;
        close(entry->memory);
        *entry = mixed.items[--mixed.count];
        return;
    }
}

static bool has_mixed_ids(pid_t thread) {
    struct credentials now;
    return credentials_read(thread, &now) && credentials_are_mixed(&now);
}

static void release(pid_t thread, int status) {
    if (has_mixed_ids(thread)) {
        tracee_resume(thread, status);
        return;
    }
    forget(thread);
    tracee_detach(thread, status);
}

bool set_ids_note_wait(pid_t thread, int status) {
    if (!file_mediator.plan || !file_mediator.plan->capabilities) return false;
    ARENA_SCOPE;
    if (!WIFSTOPPED(status)) forget(thread);
    if (!WIFSTOPPED(status) || !tracee_is_stopped(thread)) return false;
    release(thread, status);
    return !tracee_is_group_stop(status);
}

static bool attach(const struct call *call) {
    pid_t thread = notif_thread(&call->notif);
    if (proc_field(thread, "status", "TracerPid:", 10) == getpid()) return true;
    AS_INSPECTOR(call);
    if (!tracee_attach(thread)) return false;
    /* Init may write there only if there are redirects, and only then does it need to. */
    int access = file_mediator.plan->guard.redirects.count ? O_RDWR : O_RDONLY;
    const struct mixed_thread entry = {
        thread, openat(file_mediator.proc, caller_entry(call, "mem"), access | O_CLOEXEC)};
    forget(thread);
    ARENA_USE(NULL);
    if (entry.memory >= 0) PUSH(&mixed, entry);
    return true;
}

static bool became_non_dumpable(const struct credentials *before, const struct credentials *after) {
    return before->uid[ID_EFFECTIVE] != after->uid[ID_EFFECTIVE] ||
           before->gid[ID_EFFECTIVE] != after->gid[ID_EFFECTIVE] ||
           before->uid[ID_FILES] != after->uid[ID_FILES] || before->gid[ID_FILES] != after->gid[ID_FILES];
}

/* The private home is that of the program's first process, as when an entrypoint ends in `exec setpriv`. Were
 * it open to all, any user could leave settings there for root. */
static void hand_over_home(pid_t thread, const struct credentials *now) {
    const char *rundir = file_mediator.plan->guard.rundir;
    if (thread != file_mediator.program || credentials_are_mixed(now) || !*rundir) return;
    AS_INIT;
    /* Without CAP_CHOWN, the user could not have been given a home outside aasm either. */
    if (lchown(path_join(rundir, "home"), now->uid[ID_REAL], now->gid[ID_REAL]) < 0) return;
}

int set_ids_call(struct call *call) {
    pid_t thread = notif_thread(&call->notif);
    struct credentials after;
    int status = 0;
    if (!attach(call) || !tracee_interrupt(thread)) return CONTINUE;
    notif_continue(&call->notif);
    if (!tracee_await_stop(thread, &status)) return ANSWERED;
    if (credentials_read(thread, &after) && became_non_dumpable(call->credentials, &after)) {
        hand_over_home(thread, &after);
        if (!tracee_make_dumpable(thread, call->notif.request.data.instruction_pointer, &status))
            return ANSWERED;
    }
    release(thread, status);
    return ANSWERED;
}
