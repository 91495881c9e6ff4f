/* How aasm diff shows changes. */
#pragma once

#include "backends/changes/conflicts.h"
#include "backends/changes/patch.h"
#include "base/format/json_read.h"
#include "base/format/json_write.h"

struct diff_summary {
    const char *name, *text;
};

struct diff {
    const change_set *changes;
    const struct file_patch *patches;   /* one for each change */
    const enum conflict *conflicts;     /* the same */
    VEC(struct diff_summary) summaries; /* of what has no patch */
    const char *run_id;                 /* if all is one run's */
};

struct diff_style {
    bool terminal; /* the text is made safe to show, and is then no patch */
    bool colour;
};

/* A patch. Conflicts, and what git does not record, are in lines that start with #, which git apply skips. */
struct buffer diff_patch(const struct diff *diff, struct diff_style style);
/* As git diff --stat, for each run. */
struct buffer diff_stat(const struct diff *diff, struct diff_style style);

struct json_object *change_json(const struct change *change, const char *project, enum conflict conflict);
/* Adds to the lists `changes` and `summaries` of `object`. */
void diff_add_json(const struct diff *diff, const char *project, bool with_patches,
                   struct json_object *object);
