/* The file of --report or --summary. It may lie where the tree can write, so nothing that the tree leaves
 * there is followed.
 */
#pragma once

#include "base/error.h"
#include "policy/spec.h"

struct report_file {
    const char *option, *path;
    const struct file_spec *files;
    int stream; /* open from the start if it is a device, a pipe or a mount point, else -1 */
    bool usable;
};

/* Before the run, so that a bad path costs no work. */
MUST_USE bool report_file_open(struct report_file *file, const char *option, const char *path,
                               const struct file_spec *files, struct error *err);
/* Once the tree is gone. Replaces the file whole. */
MUST_USE bool report_file_save(struct report_file *file, const char *text, struct error *err);
