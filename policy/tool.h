/* A tool form: what a profile says of the program that `aasm run NAME` starts. */
#pragma once

#include "policy/host/host_env.h"
#include "policy/parse/reader.h"

struct home_file {
    const char *name, *content;
};

struct tool_argument {
    const char *text;
    const char *secret; /* pass the argument only if this secret is brokered; NULL for always */
};

/* Paths are relative to the home. */
struct tool {
    const char *name; /* of the profile that states it, and so of its state */
    const char *program, *program_env, *install, *state_env;
    VEC(struct tool_argument) arguments;
    strings state;
    strings endpoint_env; /* variables that send the tool to another host than its usual one */
    VEC(struct home_file) seeds;
    bool untested;
};

key_reader read_tool_form;
extern const struct key tool_form_keys[];

/* Its absolute path, or NULL. */
const char *tool_find(const struct tool *tool, const struct host_env *host_env);
/* Why tool_find found nothing, and the cure. */
const char *tool_missing(const struct tool *tool, const struct host_env *host_env);
/* Adds the paths of the user's that it is to read, which ${TOOL} stands for too. */
void tool_add_user_paths(const struct tool *tool, const struct host_env *host_env, strings *paths);
/* Where a path of `state` or `seeds` lies in the state directory: each of `state` is one entry there. */
const char *tool_state_name(const struct tool *tool, const char *path);
