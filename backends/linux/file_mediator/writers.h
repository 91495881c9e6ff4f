/* Follows the files that the program has open for writing. Its writes are not trapped, but each of its opens
 * is. So inotify tells when the last has been closed, and a close beyond those is another process's. */
#pragma once

#include "base/format/change_log.h"

typedef void writer_handler(enum log_kind kind, const struct stat *status);

/* Counts one more open of the file. One that is not followed yet is followed only with `may_be_new`. If it
 * cannot be, it counts as open for the rest of the run. */
void writers_add(int fd, bool may_be_new, writer_handler *handle);
/* Returns whether any file is still followed. */
bool writers_catch_up(writer_handler *handle);
