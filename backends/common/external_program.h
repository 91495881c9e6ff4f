/* Another project's program, which a backend runs. */
#pragma once

#include "policy/spec.h"

struct external_program {
    const char *name;
    const char *variable;  /* that can name it instead */
    const char *elsewhere; /* where a distribution puts it, off PATH; or NULL */
    const char *cure;      /* if it is missing */
};

/* Whether a run could have replaced the file. `spec` may be NULL. */
bool external_file_could_be_planted(const struct spec *spec, const char *path);
/* Its real path; or NULL, with the cause and the cure in `*problem`. */
const char *external_program_find(const struct external_program *program, const struct spec *spec,
                                  const char **problem);
/* The word that follows `opening` in its answer to --version, or NULL. */
const char *external_program_version(const char *path, const char *opening);
