#include "backends/linux/file_mediator/git/index_lock.h"

#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/judge.h"
#include "backends/linux/file_mediator/mediator.h"
#include "base/path.h"

#include <errno.h>

struct lock {
    char *path; /* NULL in a free slot */
    pid_t holder;
    bool failed;
};

static VEC(struct lock) locks;
static bool any_failed;

static void forget_released(void) {
    struct stat status;
    any_failed = false;
    EACH (lock, &locks) {
        if (lock->path && lstat(lock->path, &status) < 0) {
            free(lock->path);
            *lock = (struct lock){0};
        }
        any_failed |= lock->failed;
    }
}

/* The supervisor compares the index at the end of the run with the one that it finds now. Git takes one of
 * these locks before it changes the index or a branch. */
static void note_first_change(const char *path) {
    static bool noted;
    if (noted || !file_mediator.plan->guard.holds || !judge_git_rule(path)) return;
    noted = client_ask(client_request(REQUEST_NOTE_INDEX, path, NULL), NULL)->errnum != ENOENT;
}

void index_lock_note_creation(const struct call *call) {
    const char *path = call->target.path;
    if (!text_ends_with(path, ".lock") || !(area_of(path) & RULE_GUARDED)) return;
    bool is_index = text_equal(path_name(path), "index.lock");
    if (is_index || text_equal(path_name(path), "HEAD.lock") || strstr(path, "/refs/heads/"))
        note_first_change(path);
    if (!is_index) return;
    forget_released();
    const struct lock taken = {strdup(path), caller_process(call), false};
    if (!taken.path) arena_exhausted();
    EACH (lock, &locks) {
        if (lock->path && !text_equal(lock->path, path)) continue;
        free(lock->path);
        *lock = taken;
        return;
    }
    ARENA_USE(NULL);
    PUSH(&locks, taken);
}

/* In a parallel checkout, the holder's children write the files. */
static bool is_held_by_caller(const struct lock *lock, const struct call *call) {
    return lock->path && (lock->holder == caller_process(call) ||
                          (lock->holder == caller_parent(call) && caller_is_git(call)));
}

void index_lock_note_refusal(const struct call *call) {
    if (!notif_thread(&call->notif)) return;
    forget_released();
    EACH (lock, &locks)
        if (is_held_by_caller(lock, call)) any_failed = lock->failed = true;
}

int index_lock_admit(const struct call *call) {
    const struct target *target = &call->target;
    if (!any_failed || call->action < ON_WRITE || target->errnum || !target->path) return 0;
    if (!(area_of(target->path) & RULE_GUARDED) ||
        (call->kind == CALL_UNLINK && text_ends_with(target->path, ".lock")))
        return 0;
    forget_released();
    EACH (lock, &locks)
        if (lock->failed && is_held_by_caller(lock, call)) return EACCES;
    return 0;
}
