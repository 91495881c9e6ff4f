/* The file of --report or --summary. The sandbox may be able to write to its directory, so no symlink that
 * the program could have created is followed out of the grant. */
#pragma once

#include "base/error.h"
#include "policy/spec.h"

struct report_file {
    const char *option, *path;
    const struct file_spec *files;
    int stream; /* open from the start if it is a device, a pipe or a mount point, else -1 */
    bool usable;
};

/* Where `path` leads. False if that is by a symlink that a job could have left. */
MUST_USE bool report_file_locate(const char *option, const char *path, const struct file_spec *files,
                                 struct resolved_path *out, struct error *err);
/* Before the policy is known: removes an earlier run's file, unless a job could have left a symlink that
 * leads to it. */
void report_file_clear(const char *path);
/* Before the run, so that a bad path costs no work. It removes an earlier run's file. */
MUST_USE bool report_file_open(struct report_file *file, const char *option, const char *path,
                               const struct file_spec *files, struct error *err);
/* Call it once every process of the sandbox has exited. Replaces the file atomically. */
MUST_USE bool report_file_save(struct report_file *file, const char *text, struct error *err);
