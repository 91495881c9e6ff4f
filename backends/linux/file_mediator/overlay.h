/* Makes up for what overlayfs cannot do in a transaction's stage, when a call first needs it: it splits hard
 * links, renames no directory of the lower layer, and copies up nothing that has an unmapped user or group.
 * These return what a handler does, and add nothing for a run with no overlay. */
#pragma once

#include "backends/linux/file_mediator/call.h"

/* Runs `attempt`, which decodes and handles the call; and again if that needed something copied up. */
int overlay_retry(int (*attempt)(struct call *call, bool is_optional), struct call *call, bool is_optional);
/* Before the call is recorded: a file that it would copy up takes its other names along. */
int overlay_before(const struct call *call);
/* After a link has been made: both names get one inode number. */
void overlay_after_link(const struct call *call);
/* After a rename has given EXDEV: moves all that is in its directories to new ones of the same names, which
 * the kernel can rename. It is EXDEV if that is not the cause. */
int overlay_make_movable(const struct call *call);
