#include "backends/linux/file_mediator/identity.h"

#include "backends/linux/file_mediator/caller.h"

#include <errno.h>

static bool may_differ;
static struct credentials inits;

bool identity_expect_changes(void) {
    ARENA_USE(NULL);
    return may_differ = may_differ || credentials_own(&inits);
}

int identity_adopt(struct call *call) {
    if (!may_differ) return 0;
    struct credentials *theirs = NEW(struct credentials);
    if (!credentials_parse(caller_status(call), theirs) || !notif_is_waiting(&call->notif)) return EPERM;
    if (!credentials_assume(theirs)) return EPERM;
    call->credentials = theirs;
    return 0;
}

void identity_leave(void) {
    if (!may_differ) return;
    ARENA_SCOPE;
    credentials_restore(&inits);
}

static struct identity_scope enter(const struct credentials *wanted) {
    struct identity_scope scope = {0};
    scope.changed = credentials_own(&scope.before);
    if (scope.changed) credentials_restore(wanted);
    return scope;
}

struct identity_scope identity_scope_as_init(void) {
    return may_differ ? enter(&inits) : (struct identity_scope){0};
}

struct identity_scope identity_scope_as_inspector(const struct call *call) {
    const struct credentials *theirs = call->credentials;
    if (!theirs) return (struct identity_scope){0};
    const struct credentials inspector = credentials_of_inspector(theirs);
    bool suffices = inspector.effective == theirs->effective &&
                    inspector.uid[ID_FILES] == theirs->uid[ID_FILES] &&
                    inspector.gid[ID_FILES] == theirs->gid[ID_FILES];
    return suffices ? (struct identity_scope){0} : enter(&inspector);
}

void identity_scope_end(const struct identity_scope *scope) {
    if (scope->changed) credentials_restore(&scope->before);
}
