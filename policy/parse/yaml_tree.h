/* One YAML document as a bounded tree, in which aliases and merge keys have been expanded. */
#pragma once

#include "policy/diagnostics.h"

enum { MAX_POLICY_BYTES = 1 << 20, MAX_POLICY_DEPTH = 32 };

/* What a file's aliases may add to it is also limited to MAX_POLICY_BYTES of text. */
enum { MAX_ANCHORS = 1000, MAX_ALIASED_NODES = 50000 };

enum node_kind { NODE_NULL, NODE_SCALAR, NODE_LIST, NODE_MAP };

struct node {
    enum node_kind kind;
    const char *text; /* of a scalar */
    bool quoted;
    struct origin origin;
    const struct node *parent;
    const struct node *key; /* a scalar, if the parent is a map */
    size_t index;
    VEC(const struct node *) children;
};

/* NULL if the text is not well-formed. A duplicate key is an error that still yields a tree. */
const struct node *yaml_tree_parse(const char *data, size_t length, struct origin source,
                                   struct diagnostics *found);
/* As in `spec.filesystem.read.allow[2]`. */
const char *node_path(const struct node *node);
/* The non-null value of `key` in a map, or NULL. */
const struct node *node_member(const struct node *map, const char *key);
