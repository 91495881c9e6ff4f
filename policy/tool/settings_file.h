/* A tool's settings, in JSON or TOML, as one kind of tree. Every tree belongs to the current arena. */
#pragma once

#include "base/error.h"
#include "base/format/json_read.h"

enum { MAX_SETTINGS_BYTES = 32 << 20 };

/* The end of a file's name gives its format. */
bool settings_file_is_known(const char *name);
struct json_object *settings_new(void);
/* NULL on failure. An empty text is an empty tree. No error quotes the text. */
struct json_object *settings_parse(const char *name, const char *text, struct error *err);
const char *settings_format(const char *name, struct json_object *tree);
/* One value, on one line. */
const char *settings_format_value(const char *name, struct json_object *value);

/* Sets each value of `from` in `into`. An array is added to the one that is there if `appends`. */
void settings_overlay(struct json_object *into, struct json_object *from, bool appends);
/* Removes each value that `keys` has too. */
void settings_subtract(struct json_object *from, struct json_object *keys);

/* A pattern is keys joined by dots, each as for fnmatch with FNM_EXTMATCH. An array's keys are its indexes.
 */
#define KEY_PROJECT "${PROJECT}"
enum key_match {
    KEY_UNRELATED = 0,
    KEY_ABOVE = 1 << 0, /* a pattern could match something within it */
    KEY_MATCHES = 1 << 1,
    KEY_WITHIN = 1 << 2,
};
/* The union over `patterns`. KEY_PROJECT matches `workdir`, and any path above or beneath it. */
unsigned settings_match(const strings *patterns, const strings *path, const char *workdir);
strings settings_path_to(const strings *path, const char *key);

/* A new tree, of the members that a pattern matches. One that ends in `=VALUE` matches only that value. */
struct json_object *settings_select(struct json_object *tree, const strings *patterns);

/* Whether a command, a URL or an assignment looks as if it holds a secret. */
bool settings_may_hold_secret(const char *text);
/* Whether it is only a variable for the tool to expand, as in `Bearer ${TOKEN}`. */
bool settings_is_reference(const char *text);
