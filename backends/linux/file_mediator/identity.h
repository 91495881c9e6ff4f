/* Where the program keeps capabilities, its processes can differ in user, groups and capabilities. The
 * mediator then makes each call with its caller's, and keeps them until it needs others. */
#pragma once

#include "backends/linux/file_mediator/call.h"
#include "backends/linux/seccomp/credentials.h"

/* Before the first call that could give a thread other credentials than init's goes on. */
MUST_USE bool identity_expect_changes(void);
/* Takes on the caller's credentials, and sets `call->credentials`. Returns 0 or an errno. */
int identity_adopt(struct call *call);
/* Goes back to init's own. */
void identity_leave(void);

struct identity_scope {
    bool changed;
    struct credentials before;
};
struct identity_scope identity_scope_as_init(void);
struct identity_scope identity_scope_as_inspector(const struct call *call);
void identity_scope_end(const struct identity_scope *scope);

#define IDENTITY_SCOPE __attribute__((cleanup(identity_scope_end), unused)) const struct identity_scope
/* To the end of the block: for the mediator's own work, none of which the caller chooses. */
#define AS_INIT IDENTITY_SCOPE as_init = identity_scope_as_init()
/* To the end of the block: for reading the caller's own memory, descriptors and limits. */
#define AS_INSPECTOR(call) IDENTITY_SCOPE as_inspector = identity_scope_as_inspector(call)
