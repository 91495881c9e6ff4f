/* What the file mediator needs to know of repositories, read with the host's view of the files. */
#pragma once

#include "backends/linux/file_mediator/protocol.h"
#include "backends/linux/guard/guard.h"

/* For the three requests that ask for them. */
struct repository_rules repositories_read(struct guard *guard, const struct guard_request *request);
/* For REQUEST_LOCATE. */
void repositories_locate(const struct guard *guard, const struct guard_request *request,
                         struct guard_reply *reply);
/* For REQUEST_NOTE_INDEX. Returns ENOENT unless `path` lies in the project's own git directory. */
int repositories_note_index(struct guard *guard, const char *path);
/* For REQUEST_INDEXED_BLOB. Returns a memfd, or -1. */
int repositories_indexed_blob(const struct guard *guard, const char *path);
/* The protected paths that the run has left differing between HEAD or the index, and the host's file. */
MUST_USE bool repositories_differing(const struct guard *guard, const strings *held, strings *out,
                                     struct error *err);
