/* What the JSON Schema says of a key, beyond what the parser's tables show. */
#pragma once

struct key_note {
    const char *path; /* as in "filesystem.read.allow" */
    const char *description;
    const char *form; /* JSON, for a key whose reader is its own; or NULL */
};

/* It ends with a row that has no path. */
extern const struct key_note key_notes[];
