/* The variables that a policy path can start with. */
#pragma once

#include "base/macros.h"

/* Those after PROJECT stand for any number of paths. */
#define VARIABLES(X)                                                                                         \
    X(VARIABLE_TILDE, "~")                                                                                   \
    X(VARIABLE_HOME, "${HOME}")                                                                              \
    X(VARIABLE_WORKDIR, "${WORKDIR}")                                                                        \
    X(VARIABLE_PROJECT, "${PROJECT}")                                                                        \
    X(VARIABLE_TOOLCHAINS, "${TOOLCHAINS}")                                                                  \
    X(VARIABLE_TOOL, "${TOOL}")                                                                              \
    X(VARIABLE_GIT_DIRS, "${GIT_DIRS}")                                                                      \
    X(VARIABLE_GIT_CONTROL, "${GIT_CONTROL}")                                                                \
    X(VARIABLE_CI_CONTROL, "${CI_CONTROL}")
enum variable { VARIABLE_NONE = -1, VARIABLES(AS_ENUM) };
extern const char *const variable_tokens[];

/* The braces are optional. `*rest` is what follows the variable: empty, or a path that starts with a slash.
 */
enum variable variable_split(const char *path, const char **rest);
