/* One policy that covers the records of several runs. */
#pragma once

#include "base/format/json.h"

struct proposed {
    const char *key;  /* of the policy, with dots */
    const char *name; /* in the map at `key`; NULL in a list, and for a setting */
    struct json_object *value;
    const char *note; /* or NULL */
    bool is_setting;
    size_t runs, last_run; /* how many had it, and the last of those, from 1 */
};

struct proposal {
    strings run_ids;
    VEC(struct proposed) entries; /* those of one key, and the keys of one section, follow each other */
    strings left_out, refused, lost;
};

/* `records` is an array, into which the result points. It may have any content. */
struct proposal proposal_of(struct json_object *records);
