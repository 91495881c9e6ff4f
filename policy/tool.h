/* A tool form: what a profile says of the program that `aasm run NAME` starts. */
#pragma once

#include "policy/host/host_env.h"
#include "policy/net/login_spec.h"
#include "policy/parse/reader.h"

struct home_file {
    const char *name, *content;
};

struct tool_argument {
    const char *text;
    const char *secret; /* pass the argument only if this secret is brokered; NULL for always */
};

/* Files of the user's, of which some keys are copied. The lists of the last line hold patterns of keys. */
struct tool_settings {
    strings files;
    const char *from;            /* where the user keeps the one file while `state_env` is unset; or NULL */
    strings writable;            /* those of `files` in which the tool keeps state of its own */
    const char *pin_option;      /* with KEY=VALUE after it, outranks every file; or NULL */
    const struct node *warnings; /* a map from patterns of keys to what to say if one is copied; or NULL */
    strings keys, exact_keys, reference_keys, endpoint_keys, whole, ignored, pinned, rule_keys, command_keys;
};

/* How some names of a policy's `tools` become settings. */
struct tool_mapping {
    strings tools;
    const char *file, *if_set;
    const struct node *settings[PERMISSION_COUNT]; /* maps from keys to values, or NULL */
};

/* How the login is brokered. */
struct tool_oauth {
    VEC(struct endpoint) hosts;
    struct login_spec spec; /* the part that is the same in each run */
    /* Keys in the first of the login's `files`, or in its `keys_file`. Each may be NULL. */
    const char *stored[TOKEN_KIND_COUNT], *stored_account;
    strings unrelated_keys;
    strings copies; /* patterns of other files into which the tool copies those */
    strings key_env;
    strings paste_options; /* of `sign_in`, with which the tool stores a secret that the user gives it */
    const char *sign_in, *sign_out, *show_token; /* the tool's arguments; the last may be NULL */
};

struct tool_login {
    strings files;
    const char *env, *keys_file;
    strings keys;
    const struct tool_oauth *oauth; /* or NULL */
};

struct keyed_files {
    const char *pattern, *key;
};
typedef VEC(struct keyed_files) keyed_file_list;

/* How to tell projects apart in a state that they all shared. */
struct tool_migration {
    bool stated;
    strings shared, by_session;
    keyed_file_list transcripts, logs;
};

/* Paths are relative to the home, but for `managed`. */
struct tool {
    const char *name; /* of the profile that states it, and so of its state */
    const char *program, *program_env, *install, *state_env;
    VEC(struct tool_argument) arguments;
    strings state;
    strings endpoint_env; /* variables that send the tool to another host than its usual one */
    VEC(struct home_file) seeds;
    strings user_files;
    strings instructions; /* files from which it takes its user's; it reads the first that is not empty */
    VEC(struct tool_settings) settings;
    strings managed, managed_secret_keys;
    VEC(struct tool_mapping) mappings;
    struct tool_login login;
    struct tool_migration migration;
    bool untested;
};

/* A directory, a symlink or a regular file. */
struct tool_copy {
    const char *name;
    mode_t mode;
    const char *source;  /* a file's real path, or a symlink's text */
    const char *content; /* of a file that has no source, or that differs from it */
};

/* What one run puts in the tool's state. Names are relative to that. */
struct tool_copies {
    VEC(struct tool_copy) entries; /* a directory comes before what it holds */
    strings read_only;             /* the topmost of `entries` */
    VEC(struct home_file) merged;  /* keys to set in files that the tool writes too */
    const char *permissions;       /* runs that overlap in a project have to agree on this text */
};

/* The shared login lies beside each project's state, on the host and inside. */
#define TOOL_LOGIN_NAME "login"

key_reader read_tool_form;
extern const struct key tool_form_keys[];

static inline bool tool_shares_login(const struct tool *tool) {
    return tool->login.files.count || tool->login.env;
}

/* Its absolute path, or NULL. */
const char *tool_find(const struct tool *tool, const struct host_env *host_env);
/* Why tool_find found nothing, and the cure. */
const char *tool_missing(const struct tool *tool, const struct host_env *host_env);
/* Adds the administrator's settings, which ${TOOL} stands for too. */
void tool_add_managed_paths(const struct tool *tool, strings *paths);
/* The directory of `state` that holds a path, or NULL. */
const char *tool_state_holding(const struct tool *tool, const char *path);
/* Where such a path lies in the state directory: each of `state` is one entry there. */
const char *tool_state_name(const struct tool *tool, const char *path);
