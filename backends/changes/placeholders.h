/* Placeholders: the empty mount points that are made on the host for paths that it lacks. */
#pragma once

#include "base/format/codec.h"
#include "policy/spec.h"

/* Zeroed is none. The time of birth tells apart two inodes that had the same number. */
struct inode {
    uint64_t number, born, modified, size, mode;
};

struct placeholder {
    const char *path;
    struct inode inode; /* only its mode, until it has been created */
};
typedef VEC(struct placeholder) placeholder_list;

/* What is at `path`, reached through no symlink. Leaves the cause in errno. */
MUST_USE bool inode_at(const char *path, struct inode *out);
bool inode_same(const struct inode *a, const struct inode *b);

/* Those that are recorded in the store, less any that the host has replaced or written to. */
MUST_USE bool placeholders_read(int store, placeholder_list *out, struct error *err);
MUST_USE bool placeholders_write(int store, const placeholder_list *list, struct error *err);
strings placeholders_paths(const placeholder_list *list);
/* Records it, and then creates it. */
MUST_USE bool placeholders_add(int store, placeholder_list *list, const char *path, bool is_directory,
                               const struct account *owner, struct error *err);
/* Removes from the host and from the list each that is not `needed`. */
void placeholders_remove_others(placeholder_list *list, const strings *needed);
/* Leaves it on the host, as the host's own. */
void placeholders_forget(placeholder_list *list, const char *path);

/* A stored_layout for a placeholder_list. */
void code_placeholders(struct codec *codec, void *value);
