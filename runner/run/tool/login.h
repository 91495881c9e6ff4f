/* The login that a tool shares between projects. Each of its files is a symlink in a project's state. */
#pragma once

#include "base/loop.h"
#include "runner/run/tool/places.h"

struct login {
    const struct tool_places *places;
    const char *keys; /* those of `keys_file`, as the run began with them */
    int inotify;
    struct loop_source source;
};

/* Where the shared keys are kept, in the top directory. */
const char *login_keys_name(const struct tool *tool);
MUST_USE bool login_prepare(struct login *login, const struct tool_places *places, struct error *err);
/* After the launch has changed them itself. */
void login_note_keys(struct login *login);
/* A tool that saves by rename replaces the symlink. Until login_settle, what it saves is passed on at once,
 * since a refresh revokes the token that other runs hold. */
void login_watch(struct login *login, struct loop *loop);
void login_settle(struct login *login);
/* So that one project's job leaves nothing there for another's. No run of the tool may be going on, since the
 * tool keeps its locks and temporary files there. */
MUST_USE bool login_remove_other_files(const struct tool_places *places, struct error *err);
