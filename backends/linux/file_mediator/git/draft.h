/* A program that opens a checked file for writing gets a draft: an unnamed file, which is checked and copied
 * to the real one once the program has closed it.
 *
 * Nothing tells us of a close. So the draft carries a flock, which goes with its last descriptor, and we look
 * at that before each call. Reads do not come to us, so we also hold a lease on the real file: whoever opens
 * that waits until we have looked. */
#pragma once

#include "backends/linux/file_mediator/judge.h"

/* As a handler. */
int draft_open(struct call *call, const struct judgement *judgement);
bool drafts_exist(void);
/* Our descriptor of the real file at `path`, if that has a draft; or -1. Its lease would stop us from opening
 * it. */
int drafts_real_file(const char *path);
/* Finishes those that are closed, and gives up the leases, which would stop our own calls too. */
void drafts_pause(void);
void drafts_resume(void);

/* A guest's file server closes a file when it likes, and does not wait for a lease. So for a guest, each
 * change of a draft is checked and copied before the next call. False if another run holds the lock. */
bool drafts_follow(const struct call *call);
/* Reports those that were left unsafe. */
void drafts_end(void);
