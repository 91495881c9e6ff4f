/* The stage as an overlay, whose lower layer is the project. These need the capabilities of namespaces.h, and
 * leave the cause in errno.
 *
 * In a user namespace the kernel copies up nothing that has an unmapped user or group, and so can change
 * nothing beneath such a directory. We make those in the upper layer ourselves. */
#pragma once

#include "policy/spec.h"

/* Mounts it over the project. `recording->upper` and `work` are created, and are left on failure. */
MUST_USE bool overlay_mount(const struct recording_spec *recording, const char *work, const char *workdir);
/* During the run, for such directories at and beneath `path`, whose parent has been copied up. It takes
 * effect only where nothing has the directory open. The project's later stages start with all of them. */
MUST_USE bool overlay_copy_up_directories(const struct recording_spec *recording, const char *path);
