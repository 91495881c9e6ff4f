/* Copies the known keys of the user's settings, less their secrets. */
#pragma once

#include "policy/tool/settings_file.h"
#include "policy/tool/sources.h"

struct settings_file {
    const char *path; /* in the tool's state, relative to the home */
    struct json_object *tree;
};

struct user_settings {
    VEC(struct settings_file) files;
    bool names_endpoint; /* one of `endpoint_keys` is set */
};

void user_settings_read(const struct sources *sources, struct user_settings *out);
/* The tree of a file, which is added if it is missing. */
struct json_object *user_settings_of(struct user_settings *settings, const char *path);
