/* What one tool needs of the user's set-up: a file of policy/toolchains/, or one of the user's own.
 * docs/toolchains.md describes the keys. */
#pragma once

#include "base/format/codec.h"
#include "policy/diagnostics.h"

enum field_shape { SHAPE_TEXT, SHAPE_LIST, SHAPE_MAP };

#define ENTRY_FIELDS(X)                                                                                      \
    X(FIELD_WHEN, "when", SHAPE_LIST)                                                                        \
    X(FIELD_LOCATIONS, "locations", SHAPE_MAP)                                                               \
    X(FIELD_READ, "read", SHAPE_LIST)                                                                        \
    X(FIELD_HIDE, "hide", SHAPE_LIST)                                                                        \
    X(FIELD_RECORDS_URLS, "records_urls", SHAPE_LIST)                                                        \
    X(FIELD_PREFIXES, "prefixes", SHAPE_LIST)                                                                \
    X(FIELD_MARKER, "marker", SHAPE_TEXT)                                                                    \
    X(FIELD_PARTS, "parts", SHAPE_LIST)                                                                      \
    X(FIELD_ANCESTORS, "ancestors", SHAPE_LIST)                                                              \
    X(FIELD_ENVIRONMENT, "environment", SHAPE_LIST)                                                          \
    X(FIELD_WITHHELD, "withheld", SHAPE_LIST)                                                                \
    X(FIELD_CACHE, "cache", SHAPE_MAP)                                                                       \
    X(FIELD_IN_PLACE, "in_place", SHAPE_MAP)                                                                 \
    X(FIELD_PACKAGES, "packages", SHAPE_TEXT)                                                                \
    X(FIELD_INDEX, "index", SHAPE_TEXT)                                                                      \
    X(FIELD_LOCK_FILE, "lock_file", SHAPE_TEXT)                                                              \
    /* The rest are keys of an item of `settings`. */                                                        \
    X(FIELD_FORMAT, "format", SHAPE_TEXT)                                                                    \
    X(FIELD_FROM, "from", SHAPE_LIST)                                                                        \
    X(FIELD_TO, "to", SHAPE_TEXT)                                                                            \
    X(FIELD_CACHED, "in_cache", SHAPE_TEXT)                                                                  \
    X(FIELD_VARIABLES, "variables", SHAPE_TEXT)                                                              \
    X(FIELD_KEYS, "keys", SHAPE_LIST)                                                                        \
    X(FIELD_VERBATIM, "verbatim", SHAPE_LIST)                                                                \
    X(FIELD_PATHS, "paths", SHAPE_LIST)                                                                      \
    X(FIELD_CERTIFICATES, "certificates", SHAPE_LIST)                                                        \
    X(FIELD_IGNORE, "ignore", SHAPE_LIST)                                                                    \
    X(FIELD_TRUST, "trust", SHAPE_MAP)                                                                       \
    X(FIELD_IN_PROJECT, "in_project", SHAPE_LIST)                                                            \
    X(FIELD_ADD, "add", SHAPE_TEXT)
enum field { ENTRY_FIELDS(AS_ENUM) FIELD_COUNT };

#define SETTINGS_FORMATS(X)                                                                                  \
    X(FORMAT_ENVIRONMENT, "environment")                                                                     \
    X(FORMAT_GIT, "git")                                                                                     \
    X(FORMAT_INI, "ini")                                                                                     \
    X(FORMAT_PROPERTIES, "properties")                                                                       \
    X(FORMAT_YARNRC, "yarnrc") X(FORMAT_TOML, "toml") X(FORMAT_YAML, "yaml") X(FORMAT_XML, "xml")
enum settings_format { SETTINGS_FORMATS(AS_ENUM) };
extern const char *const settings_format_tokens[];

#define LOCK_FILES(X) X(LOCK_CARGO, "Cargo.lock") X(LOCK_GO, "go.sum") X(LOCK_NPM, "package-lock.json")
enum lock_file { LOCK_FILES(AS_ENUM) };
extern const char *const lock_file_tokens[];

/* A map's items are NAME=VALUE. */
struct toolchain_entry {
    const char *name, *source;
    strings fields[FIELD_COUNT];
    VEC(struct toolchain_entry) settings;
};
typedef VEC(struct toolchain_entry) toolchain_entries;

/* The value of a field that is one text, or NULL. */
static inline const char *entry_text(const struct toolchain_entry *entry, enum field field) {
    return entry->fields[field].count ? entry->fields[field].items[entry->fields[field].count - 1] : NULL;
}

/* Adds the file NAME.yaml to the entry of that name, or as a new one. */
void entries_add_file(toolchain_entries *entries, const char *path, struct diagnostics *found);
void code_toolchain_entry(struct codec *codec, struct toolchain_entry *entry);
