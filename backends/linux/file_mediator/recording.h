/* For undo and transactions: has each path of the project saved before the program first changes it, and logs
 * what the program leaves there, so that the host's own changes can be told apart. */
#pragma once

#include "backends/linux/file_mediator/call.h"
#include "base/format/change_log.h"

/* Around a call's handler. The first returns 0, or the errno that the call gets instead. */
int recording_before(struct call *call);
void recording_after(void);
/* For one more path that the current call is about to change. Returns 0 or an errno. */
int recording_add_path(const char *path);
/* After a file has been opened for writing. */
void recording_note_writer(int fd);
/* Logs the files that have been closed. Returns whether any is still open. */
bool recording_catch_up(void);
