/* Walks a YAML tree against tables of keys, and collects every fault instead of stopping at the first. */
#pragma once

#include "policy/document.h"
#include "policy/parse/yaml_tree.h"

enum { MAX_LIST_ENTRIES = 10000 };

struct reader {
    struct document *document;
    struct diagnostics *found;
};

struct key;
/* Never called for a null value, which is the same as an absent key. */
typedef void key_reader(struct reader *reader, const struct key *key, const struct node *node);

/* A table ends with a row that has no name. */
struct key {
    const char *name;
    key_reader *read;
    int target; /* a list_id or a setting_id */
    bool required;
    const struct key *members;
    const char *const *choices;
};

void reader_error(struct reader *reader, const struct node *node, const char *format, ...) PRINTF(3);
/* Reports a node of another kind. */
bool reader_expect(struct reader *reader, const struct node *node, enum node_kind kind);
/* Reads a map. False if the node is not one. */
bool reader_members(struct reader *reader, const struct key *table, const struct node *map);
/* Adds `text` to a list, or reports what is wrong with it. */
void reader_add(struct reader *reader, enum list_id id, const struct node *node, const char *text,
                const char *value);
/* Records something that is valid, but that only a gateway can enforce. */
void reader_unmapped(struct reader *reader, const struct node *node, const char *what);

key_reader read_map, read_list, read_pairs, read_setting;
/* These check a value and keep nothing. */
key_reader read_text, read_texts, read_choice, read_bool, read_count, read_positive_count;
